"""Runs many trials in one call, and takes a report only if it is of the very files that were asked for."""

import secrets
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from opwheel.cache import Store
from opwheel.cache.conda import conda_prefix
from opwheel.cache.uv import python_specs
from opwheel.errors import CannotCheck
from opwheel.files import sha256_of
from opwheel.model.platform import Target
from opwheel.portable.environment import named_variables
from opwheel.smoke.environment import required_projects
from opwheel.smoke.probe.variables import SECRET_NAME
from opwheel.smoke.probe.wheel_checks import NOTHING_FOR_A_GPU
from opwheel.smoke.remote.bundle import pack_python, write_bundle
from opwheel.smoke.remote.command import Via
from opwheel.smoke.remote.lock import Lock, LockedFile, lock_environment
from opwheel.smoke.run import SmokeResult, SmokeTest, hiding_options, probe_options, result_of, shown_output
from opwheel.wheel import WheelRef

_MOST_CALLS = 3  # one to learn what the machine lacks, and one more in case a download then fails


@dataclass(frozen=True)
class Trial:
    """One wheel in one environment."""

    name: str
    test: SmokeTest
    target: Target
    gpu_archs: tuple[str, ...]  # empty if they are not known
    lock: Lock
    hashes: dict[str, str]  # of the "wheel", and of the "script" if there is one

    @property
    def python(self) -> str:
        return f"{self.target.python}-{self.target.platform.arch}"

    @property
    def own_files(self) -> dict[str, tuple[str, Path]]:
        """The wheel and the script, each with its name in the bundle."""
        paths = {"wheel": self.test.wheel, "script": self.test.script}
        return {kind: (f"own/{self.hashes[kind]}/{path.name}", path) for kind, path in paths.items() if path}

    @property
    def expected(self) -> dict[str, Any]:
        """What the GPU machine must say that it has tried."""
        files = sorted(file.sha256 for file in (*self.lock.files, *self.lock.script_files))
        return {**self.hashes, "python": self.python, "files": files}


def plan_trial(
    name: str,
    test: SmokeTest,
    target: Target,
    framework: WheelRef | None,
    requires: Sequence[str],
    gpu_archs: tuple[str, ...],
    store: Store,
    companions: Sequence[WheelRef],
) -> Trial:
    if target.platform.system != "linux":
        raise CannotCheck(f"--via reaches only Linux machines, and the wheel is for {target.platform.name}")
    if not test.script and not test.settings.gpu_imports:
        raise CannotCheck(NOTHING_FOR_A_GPU)
    wheel = WheelRef.of_file(test.wheel)
    for_script = test.settings.requires if test.script else ()
    lock = lock_environment(store, target, wheel, framework, requires, for_script, companions)
    hashes = {"wheel": str(wheel.sha256)} | ({"script": sha256_of(test.script)} if test.script else {})
    return Trial(name, test, target, gpu_archs, lock, hashes)


def run_trials(trials: Sequence[Trial], via: Via, store: Store, say: Callable[[str], None]) -> list[SmokeResult]:
    """Return a result for each trial. One that no whole and fitting report came back for is unchecked."""
    if not trials:
        return []
    named = named_variables(pattern for trial in trials for pattern in trial.test.settings.environment_pass)
    withheld = sorted(name for name, value in named.items() if _may_be_secret(name, value, via))
    if withheld:
        say(f"the script does not get {', '.join(withheld)} from here, since a bundle holds no secret")
    exchange = _Exchange(trials, via, store, say)
    enclosed: set[str] = set()
    try:
        for _ in range(_MOST_CALLS):
            exchange.call(enclosed)
            if exchange.missing <= enclosed:
                break
            enclosed |= exchange.missing
    except (CannotCheck, OSError) as error:
        exchange.unanswered = SmokeResult("unchecked", str(error))
    return [exchange.results.get(number, exchange.unanswered) for number in range(len(trials))]


@dataclass
class _Exchange:
    trials: Sequence[Trial]
    via: Via
    store: Store
    say: Callable[[str], None]
    results: dict[int, SmokeResult] = field(default_factory=dict)
    # From the last call: what the machine lacks, why it gave up, and what that means for a trial with no report.
    missing: set[str] = field(default_factory=set)
    problem: str | None = None
    unanswered: SmokeResult = field(default_factory=lambda: SmokeResult("unchecked"))

    def call(self, enclosed: Collection[str]) -> None:
        self.missing, self.problem = set(), None
        timeout = max(trial.test.settings.timeout for trial in self.trials)
        orders = [_order(number, trial, self.via, self.store) for number, trial in enumerate(self.trials)]
        call = secrets.token_hex(8)
        with self.store.cache.scratch() as folder:
            folder.chmod(0o700)  # it may get a secret
            bundle = folder / "bundle"
            write_bundle(bundle, {"call": call, "timeout": timeout, "trials": orders}, self._members(enclosed, folder))
            reason = ", with what that machine could not download" if enclosed else ""
            self.say(f"sending {bundle.stat().st_size / 1e6:.1f} MB through `{self.via.words[0]}`{reason}")
            # A step that hangs takes the whole timeout before the probe can say so.
            ending = self.via.call(bundle, call, 2 * timeout, self._take)
        if self.missing:
            self.problem = "the GPU machine lacks files that it can neither download nor keep"
        problem = self.problem or f"{ending.how}, and no whole report had come back"
        self.unanswered = SmokeResult("unchecked", problem, output=ending.last_words)

    def _members(self, enclosed: Collection[str], folder: Path) -> Iterator[tuple[str, Path]]:
        yield from dict(member for trial in self.trials for member in trial.own_files.values()).items()
        for sha256, file in {file.sha256: file for trial in self.trials for file in trial.lock.all_files}.items():
            if sha256 in enclosed:
                with self.store.borrow(file.wheel) as path:
                    yield f"files/{sha256}", path
        for name, target in {trial.python: trial.target for trial in self.trials}.items():
            if name in enclosed:
                prefix = conda_prefix(self.store, "pythons", python_specs(target.python), target.platform)
                pack_python(prefix, folder / "python")
                yield f"pythons/{name}", folder / "python"

    def _take(self, answer: dict[str, Any]) -> None:
        if answer.get("progress"):
            self.say(f"the GPU machine: {answer['progress']}")
        self.missing.update(answer.get("missing", ()))
        self.problem = answer.get("problem", self.problem)
        if "trial" in answer:
            number = answer["trial"]
            # srun starts one copy for each task of an allocation, and a pass of one must not hide a failure of another.
            if number not in self.results or self.results[number].status != "failed":
                self.results[number] = self._result(self.trials[number], answer["report"])

    def _result(self, trial: Trial, report: dict[str, Any]) -> SmokeResult:
        if report["status"] != "unchecked" and report["tried"] != trial.expected:
            return SmokeResult("unchecked", "the GPU machine has tried another wheel, script or environment")
        output, detail = (self.via.without_secrets(report.get(key) or "") for key in ("output", "detail"))
        return result_of(report | {"output": shown_output(output, detail)})


def _order(number: int, trial: Trial, via: Via, store: Store) -> dict[str, Any]:
    """Describe a trial to the GPU machine."""
    test, lock = trial.test, trial.lock
    named = named_variables(test.settings.environment_pass).items()
    return {
        "number": number,
        "name": trial.name,
        "machine": trial.target.platform.arch,
        "python": trial.python,
        "gpu_archs": trial.gpu_archs,
        "toolkit": test.toolkit,
        "script": None,
        **{kind: name for kind, (name, _) in trial.own_files.items()},
        "uv": _listed(lock.uv),
        "files": [_listed(file) for file in lock.files],
        "script_files": [_listed(file) for file in lock.script_files],
        "required": sorted(required_projects(test.wheel)),
        # A cluster's nodes may see this machine's cache, and with it the paths of the build.
        "options": [*probe_options(test), *hiding_options(store.cache)],
        "variables": {name: value for name, value in named if not _may_be_secret(name, value, via)},
    }


def _may_be_secret(name: str, value: str, via: Via) -> bool:
    return name in via.secrets or bool(SECRET_NAME.search(name.upper())) or via.without_secrets(value) != value


def _listed(file: LockedFile) -> dict[str, str | None]:
    return {"name": file.wheel.filename, "sha256": file.sha256, "link": file.link}
