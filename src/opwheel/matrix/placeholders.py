"""Checks and fills the {placeholders} in names, and in the values of environment variables."""

import re
from collections.abc import Mapping

from packaging.version import Version
from pydantic import AfterValidator

from opwheel.cuda import CPU, cuda_major, cuda_tag
from opwheel.frameworks import FRAMEWORKS, NO_FRAMEWORK
from opwheel.matrix.values import unknown

NAME_PLACEHOLDERS = {
    "framework": "`torch`",
    "framework_version": "`2.14.1`",
    "framework_minor": "`2.14`",
    "framework_digits": "`214`",
    "cuda": "`13.0`, or `cpu`",
    "cuda_major": "`13`, or `cpu`",
    "cuda_tag": "`cu130`, or `cpu`; in a local version under `cuda_abi: major`, `cu13`",
}
LOCAL_VERSION_PLACEHOLDERS = {**NAME_PLACEHOLDERS, "stable": "`.stable` under `abi: stable`, otherwise nothing"}
DOWNLOAD_PLACEHOLDERS = {
    **NAME_PLACEHOLDERS,
    "version": "`1.2.0`",
    "python_tag": "`cp312-cp312`, even if the wheel serves several Pythons",
    "platform": "`linux_x86_64`, `linux_aarch64` or `win_amd64`",
    "cxx11_true": "`TRUE` or `FALSE`, as torch reports its C++ ABI",
}
VARIABLE_PLACEHOLDERS = {
    **NAME_PLACEHOLDERS,
    "python": "`3.12`",
    "os": "`linux-x86_64`",
    "toolkit": "`13.0`; nothing for cpu",
    "cuda_on": "`1`, or `0` for cpu",
    "cuda_off": "`0`, or `1` for cpu",
    "cuda_true": "`TRUE`, or `FALSE` for cpu",
    "archs": "`8.0;9.0+PTX`",
    "archs_dotted": "`8.0;9.0`",
    "archs_plain": "`80;90`",
    "archs_cmake": "`80-real;90`",
    "archs_nvcc": "`-gencode=arch=compute_80,code=sm_80 ...`",
    "cxx11_abi": "`1` or `0`, read from the framework's file",
    "cxx_standard": "`17` or `20`, read from the framework's file",
    "jobs": "the number of compile jobs",
}

_SITE_NAMES = ("files", "index", "index.html", "picker.js", "releases", "releases.json", "site.css")

# `${NAME}` is left alone.
_PLACEHOLDER = re.compile(r"(?<!\$)\{([a-z][a-z0-9_]*)\}")
# {cuda?ON:OFF} and {torch?1:0}
_CHOICE = re.compile(rf"(?<!\$)\{{(cuda|{'|'.join(FRAMEWORKS)})\?([^{{}}:]*):([^{{}}]*)\}}")
# {archs_plain:,}
_SEPARATED_ARCHS = re.compile(r"(?<!\$)\{(archs(?:_dotted|_plain|_cmake)?):([, ])\}")


def template(placeholders: Mapping[str, str]) -> AfterValidator:
    def check(text: str) -> str:
        for name in _PLACEHOLDER.findall(text):
            if name not in placeholders:
                raise ValueError(unknown("placeholder", name, placeholders))
        return text

    return AfterValidator(check)


def parse_index_path(text: str) -> str:
    """Check the template of a path on the site, or a path made from one."""
    path = text.strip().strip("/")
    parts = _PLACEHOLDER.sub("x", path).split("/")
    if not all(re.fullmatch(r"\w[\w.+-]*", part, re.ASCII) for part in parts):
        raise ValueError(f"{text!r} is not a path on the site; use letters, digits, /, and . + - inside a name")
    if parts[0].lower() in _SITE_NAMES:
        raise ValueError(f"the site uses {parts[0]!r} itself; start the path with another name")
    return path


def parse_download_name(text: str) -> str:
    name = text.strip()
    if not re.fullmatch(r"\w[\w.]*-\{version\}[+-][\w.+{}-]+\.whl", name, re.ASCII):
        example = "myop-{version}+{cuda_tag}-{python_tag}-{platform}.whl"
        raise ValueError(f'{text!r} is not the name of a wheel; write it like "{example}"')
    return name


def fill(text: str, values: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda match: values[match[1]], text)


def fill_name(text: str, values: Mapping[str, str]) -> str:
    """With no framework its placeholders are empty, and the separators around them go too."""
    name = fill(text, values)
    if values["framework"]:
        return name
    return re.sub(r"([./-])[./-]+", r"\1", name).strip("./-")


def fill_variable(text: str, values: Mapping[str, str]) -> str:
    """A variable's value may also choose between two texts, and give a list of archs another separator."""

    def choose(match: re.Match[str]) -> str:
        condition, if_so, if_not = match.groups()
        holds = values["cuda"] != CPU if condition == "cuda" else values["framework"] == condition
        return if_so if holds else if_not

    text = _SEPARATED_ARCHS.sub(lambda match: values[match[1]].replace(";", match[2]), text)
    return _CHOICE.sub(choose, fill(text, values))


def name_values(framework: str, framework_version: str, cuda: str) -> dict[str, str]:
    version = Version(framework_version)
    of_framework = {
        "framework": framework,
        "framework_version": framework_version,
        "framework_minor": f"{version.major}.{version.minor}",
        "framework_digits": f"{version.major}{version.minor}",
    }
    if framework == NO_FRAMEWORK:
        of_framework = dict.fromkeys(of_framework, "")
    return of_framework | {"cuda": cuda, "cuda_major": cuda_major(cuda), "cuda_tag": cuda_tag(cuda)}
