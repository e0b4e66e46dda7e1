"""The `ci` section."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from opwheel.matrix.runners import GpuRunner, workflow_text
from opwheel.matrix.values import Listed, Lowercase, Section, cleaned, matching, unknown

_STEP_KEYS = "name id if uses run shell working-directory with env continue-on-error timeout-minutes"
_WORDS_FOR_NONE = ("none", "false", "off", "no")
_NO_FILE_NAME = "goes into file names, so it can hold only letters, digits, - and _"


def _parse_source(text: str) -> str:
    source = re.sub(r"^opwheel\s*@\s*", "", workflow_text(text)).replace("\\", "/")
    if re.fullmatch(r"opwheel\s*([<>=!~\[].*)?", source, re.IGNORECASE):
        raise ValueError(
            "opwheel is not on PyPI; give a folder like ./opwheel, or git+https://HOST/OWNER/opwheel@COMMIT"
        )
    if re.search(r"https?://[^/]*@", source):
        raise ValueError("this address holds credentials, which would be written into the workflows; remove them")
    is_repository = re.fullmatch(r"https://github\.com/[^/]+/[^/@]+(@.+|/)?", source)
    return f"git+{source}" if is_repository else source


def parse_schedule(text: str) -> str:
    schedule = " ".join(text.split())
    if schedule.lower() in _WORDS_FOR_NONE:
        return "none"
    if not re.fullmatch(r"[\w*/,-]+( [\w*/,-]+){4}", schedule, re.ASCII):
        raise ValueError(f'{text!r} is not a schedule; write five cron fields, like "17 5 * * 1", or none')
    return schedule


def _no_is_none(value: Any) -> Any:
    return "none" if str(value).strip().lower() in _WORDS_FOR_NONE else value


def _parse_token(text: str) -> str:
    # The message must not quote it, since it may be the secret itself.
    if not re.fullmatch(r"\$\{\{ *[\w.-]+ *\}\}", text.strip()):
        raise ValueError('this would be written into the workflows; name a secret, like "${{ secrets.SUBMODULES }}"')
    return text.strip()


def _check_step(step: dict[str, Any]) -> dict[str, Any]:
    for key in step.keys() - set(_STEP_KEYS.split()):
        raise ValueError(unknown("key", key, _STEP_KEYS.split()))
    if sum(isinstance(step.get(key), str) for key in ("run", "uses")) != 1:
        raise ValueError("a step has either `run` or `uses`")
    return step


Text = Annotated[str, cleaned(workflow_text)]
Step = Annotated[
    dict[str, Any],
    BeforeValidator(lambda value: {"run": value} if isinstance(value, str) else value),
    AfterValidator(_check_step),
]


class PullRequestSettings(Section):
    label: Text | None = None
    """Build only the pull requests with this label."""
    paths: Annotated[tuple[Text, ...], Listed] = ()
    """Build only if a file changed that matches one of these globs, or lies in one of these folders. The matrix and
    the workflows always count."""
    gpu: bool = True
    """Use the GPU runners for pull requests and the main branch too, and not for releases alone."""


class CheckoutSettings(Section):
    lfs: bool | None = None
    """Download the files of Git LFS. By default that is done if a `.gitattributes` names it."""
    token: Annotated[str, cleaned(_parse_token)] | None = None
    """An expression for a token that can read private submodules too, like `${{ secrets.SUBMODULES }}`."""


class CiSettings(Section):
    source: Annotated[str, cleaned(_parse_source)] | None = None
    """Where workflows install opwheel from: a folder, `git+https://HOST/OWNER/opwheel@COMMIT`, or a wheel's address."""
    name: Annotated[str, Lowercase, matching(r"[a-z0-9][a-z0-9_-]*", _NO_FILE_NAME)] = "wheels"
    """Starts the workflows' file names, and names the required check."""
    branch: Text = "main"
    """The default branch. Pushes to it warm the compiler caches."""
    pull_request: PullRequestSettings = PullRequestSettings()
    """Which pull requests are built, and how."""
    gpu_runners: Annotated[tuple[GpuRunner, ...], Listed] = ()
    """Runners that have a GPU, or reach one; a build goes to the first that matches."""
    gpu: Annotated[Literal["none"], BeforeValidator(_no_is_none)] | None = None
    """`none` says that the project has no GPU runner. Releases then demand no run on a GPU, and the site says so."""
    time_budget: Annotated[int, Field(ge=1, le=7000)] = 320
    """Minutes after which a job stops compiling and hands on what it has compiled."""
    shards: Annotated[int, Field(ge=1, le=64)] = 1
    """The runners that share the files of one CUDA build for Linux. One more links them."""
    max_jobs: Annotated[int, Field(ge=1, le=256)] = 256
    """Beyond this many jobs, one takes several framework versions."""
    schedule: Annotated[str, cleaned(parse_schedule)] = "17 5 * * 1"
    """When to look for new framework releases, as cron fields in UTC; or `none`."""
    setup: Annotated[tuple[Step, ...], Listed] = ()
    """Workflow steps that start every job, before its checkout. Plain text stands for `run`."""
    checkout: CheckoutSettings = CheckoutSettings()
    """How jobs get the sources."""
    before_build: Annotated[tuple[Step, ...], Listed] = ()
    """Workflow steps to run before each build, and before the sdist is made."""
    before_publish: Annotated[tuple[Step, ...], Listed] = ()
    """Workflow steps to run in the job that publishes, such as one that gets the credentials for `release.to`."""
    after_publish: Annotated[tuple[Step, ...], Listed] = ()
    """Workflow steps to run once a release is out. `$TAG` holds its tag."""

    @property
    def own_steps(self) -> tuple[dict[str, Any], ...]:
        return (*self.setup, *self.before_build, *self.before_publish, *self.after_publish)

    @model_validator(mode="after")
    def _runners_or_none(self) -> "CiSettings":
        if self.gpu and self.gpu_runners:
            raise ValueError("`gpu: none` says that there is no GPU runner, but `gpu_runners` lists one; keep one key")
        if any(runner.labels == ("none",) for runner in self.gpu_runners):
            raise ValueError("to say that there is no GPU runner, write `gpu: none` instead of `gpu_runners`")
        return self
