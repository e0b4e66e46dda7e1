"""The variables and CMake options that a package's build reads, and what a matrix should set them to."""

import ast
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field

from opwheel.build.scripts.discovery import BuildScripts, parse_python, without_comments
from opwheel.build.scripts.opt_in import opt_in_switches
from opwheel.build.scripts.requirements import needs_cuda
from opwheel.frameworks import FRAMEWORKS, framework_of

_READERS = re.compile(r"(?:^|\.)(?:getenv|environ\.get|environ\.setdefault)$")
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_ON = r"(?:FORCE|WITH|USE|BUILD|ENABLE|COMPILE)"
_CUDA_ON = re.compile(
    rf"(?:^|_)(?:{_ON}_(?:CUDA|GPU)(?:_(?:EXT\w*|OPS|KERNELS|TOOLKIT|SUPPORT))?|CUDA_(?:EXT|ENABLED?))$"
)
_CUDA_OFF = re.compile(r"(?:^|_)(?:(?:NO|SKIP|DISABLE|WITHOUT)_(?:CUDA|GPU)(?:_BUILD|_EXT\w*)?|CPU_?ONLY|ONLY_CPU)$")
_FORCE_BUILD = re.compile(r"FORCE_(?:RE)?(?:BUILD|COMPILE)$|BUILD_FROM_SOURCE$")
_ARCHS = re.compile(r"(?:CUDA|NVCC|GPU|SM)_?ARCH\w*$|COMPUTE_CAP\w*$|(?:^|_)GENCODES?$")
_READS_DOTTED_ARCHS = re.compile(r"""(?i)float\(\w*(arch|cap|sm)|(?:arch|cap|sm)\w*\.(?:split|replace)\(["']\.["']""")
_JOBS = re.compile(r"(?:^|_)(?:N|NUM|MAX|BUILD|COMPILE)_?(?:JOBS|WORKERS)$")
_BACK_END = re.compile(rf"(?:^|_){_ON}_([A-Z]+)$")
_PAIRS = {"1": "0", "true": "false", "on": "off", "yes": "no", "y": "n"}
# opwheel sets these itself.
_OURS = {"MAX_JOBS", "CUDA_HOME", "CUDA_PATH", "CUDAARCHS", "CUDACXX", "CUDAToolkit_ROOT", "TORCH_CUDA_ARCH_LIST"}


@dataclass
class Variable:
    name: str
    script: str  # the text of the first script that reads it
    default: str | None = None
    compared_with: list[str] = field(default_factory=list)
    separator: str | None = None  # that its value is split at
    is_parsed: bool = False  # as a number or a truth value, by a function that we do not follow


def variables_read(scripts: BuildScripts) -> list[Variable]:
    """Returns the variables that the scripts read, sorted by name."""
    found: dict[str, Variable] = {}
    trees = {text: parse_python(text) for text in scripts.python.values()}
    helpers = {name for tree in trees.values() for name in _reading_functions(tree)}
    for text, tree in trees.items():
        parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        for node, name, default, through_helper in _reads(tree, helpers):
            variable = found.setdefault(name, Variable(name, text))
            if variable.default is None:
                variable.default = default
            variable.is_parsed |= through_helper
            _follow(node, variable, tree, parents)
    for text in map(without_comments, scripts.cmake.values()):
        for name in re.findall(r"(?<!set\()\bENV\{(\w+)\}", text):
            variable = found.setdefault(name, Variable(name, text))
            variable.compared_with += re.findall(rf'ENV\{{{name}\}}"?\s+(?:STR)?EQUAL\s+"?([\w.]+)', text)
            variable.is_parsed |= f"DEFINED ENV{{{name}}}" not in text
    return sorted(found.values(), key=lambda variable: variable.name)


def _reading_functions(tree: ast.Module) -> Iterator[str]:
    """Yields the names of helpers like `def flag(name): return os.getenv(name) == "1"`."""
    for function in ast.walk(tree):
        if isinstance(function, ast.FunctionDef) and function.args.args:
            first = function.args.args[0].arg
            if re.search(rf"(getenv\(|environ\.get\(|environ\[){first}\b", ast.unparse(function)):
                yield function.name


def _reads(tree: ast.Module, helpers: set[str]) -> Iterator[tuple[ast.expr, str, str | None, bool]]:
    """Yields each expression that reads a variable, with its name, its default, and whether it calls a helper."""
    for node in ast.walk(tree):
        operands: list[ast.expr] = []
        through_helper = False
        if isinstance(node, ast.Call):
            function = ast.unparse(node.func)
            through_helper = function.rpartition(".")[2] in helpers
            if through_helper or _READERS.search(function):
                operands = [*node.args, *(keyword.value for keyword in node.keywords)]
        elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load) and _is_environment(node.value):
            operands = [node.slice]
        elif isinstance(node, ast.Compare) and _is_environment(node.comparators[0]):
            operands = [node.left]
        name, default, *_ = [*map(_text, operands), None, None]
        if isinstance(node, ast.expr) and name and _NAME.fullmatch(name):
            yield node, name, default, through_helper


def _is_environment(node: ast.expr) -> bool:
    return ast.unparse(node).endswith("environ")


def _text(node: ast.AST) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _follow(
    value: ast.AST, variable: Variable, tree: ast.AST, parents: dict[ast.AST, ast.AST], assigned: tuple[str, ...] = ()
) -> None:
    """Notes what is done with an expression that holds the variable's value."""
    user = parents.get(value)
    if isinstance(user, ast.Compare):
        for side in (user.left, *user.comparators):
            if side is not value:
                variable.compared_with += [text for text in map(_text, ast.walk(side)) if text is not None]
    elif isinstance(user, ast.Attribute) and isinstance(call := parents.get(user), ast.Call):
        if user.attr == "split":
            variable.separator = _text(call.args[0]) if call.args else " "
        else:  # lower, strip and the like
            _follow(call, variable, tree, parents, assigned)
    elif isinstance(user, ast.BoolOp) and isinstance(user.op, ast.Or) and _text(user.values[-1]) is not None:
        variable.default = variable.default or _text(user.values[-1])
        _follow(user, variable, tree, parents, assigned)
    elif isinstance(user, ast.Call) and ast.unparse(user.func) not in ("bool", "print"):
        variable.is_parsed = True
    elif isinstance(user, ast.Assign) and isinstance(target := user.targets[0], ast.Name) and target.id not in assigned:
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and node.id == target.id and isinstance(node.ctx, ast.Load):
                _follow(node, variable, tree, parents, (*assigned, target.id))


@dataclass(frozen=True)
class Switches:
    """The switches of a package's build, with the values that a matrix's `build.environment` should give them."""

    cuda: dict[str, str]  # turn the kernels on and off, or make it compile rather than download
    archs: dict[str, str]
    jobs: dict[str, str]
    back_ends: dict[str, str]  # a build has one framework, so the package's code for the others must be off
    # Parts that its cibuildwheel settings turn on for a wheel with every back end, set back to the script's defaults.
    extras: dict[str, str]
    unexplained: tuple[str, ...]  # the rest of the variables that it reads
    default_archs: str  # what its arch variables hold when unset

    @property
    def environment(self) -> dict[str, str]:
        return self.cuda | self.archs | self.jobs | self.back_ends | self.extras


def find_switches(scripts: BuildScripts) -> Switches:
    ours = _OURS.union(*(framework.build_variables([]) for framework in FRAMEWORKS.values()))
    variables = [each for each in variables_read(scripts) if each.name not in ours and "OPWHEEL" not in each.name]
    arch_variables = list(filter(_holds_archs, variables))
    is_cuda_only = needs_cuda(scripts)
    cuda = _without_empty({each.name: _cuda_value(each, is_cuda_only) for each in variables})
    cuda = _opt_in_values(scripts, variables) | cuda
    archs = {each.name: _arch_list(each) for each in arch_variables}
    jobs = {each.name: "{jobs}" for each in variables if _JOBS.search(each.name)}
    back_ends = _without_empty({each.name: _back_end_value(each) for each in variables})
    extras = {}
    if len(back_ends) > 1:
        turned_on = _cibuildwheel_variables(scripts) - {*cuda, *archs, *jobs, *back_ends}
        extras = {each.name: each.default for each in variables if each.name in turned_on and each.default in ("", "0")}
    cuda |= _without_empty({"CMAKE_ARGS": " ".join(_cmake_options(scripts))})
    explained = cuda | archs | jobs | back_ends | extras
    unexplained = tuple(each.name for each in variables if each.name not in explained)
    default_archs = " ".join(each.default or "" for each in arch_variables)
    return Switches(cuda, archs, jobs, back_ends, extras, unexplained, default_archs)


def _without_empty(values: dict[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in values.items() if value}


def _cuda_value(variable: Variable, is_cuda_only: bool) -> str | None:
    on, off = _yes_and_no(variable)
    if _FORCE_BUILD.search(variable.name):
        return on
    if _CUDA_OFF.search(variable.name):
        is_off_already = variable.default in (None, off)
        return None if is_cuda_only and is_off_already else _by_cuda(off, on)
    if _CUDA_ON.search(variable.name):
        return _by_cuda(on, off)
    # One that names the device, as in TARGET=cuda.
    choices = {choice.lower(): choice for choice in [*variable.compared_with, variable.default or ""]}
    if "cuda" in choices and len(choices.keys() - {""}) > 1:
        return _by_cuda(choices["cuda"], choices.get("cpu", variable.default or ""))
    return None


def _opt_in_values(scripts: BuildScripts, variables: list[Variable]) -> dict[str, str]:
    """Turns on the variables without which a script makes no CUDA extension, whatever they are named."""
    values = {}
    serves_cpu_too = dict(opt_in_switches(scripts))
    for variable in variables:
        if variable.name in serves_cpu_too:
            on, off = _yes_and_no(variable)
            values[variable.name] = on if serves_cpu_too[variable.name] else _by_cuda(on, off)
    return values


def _by_cuda(if_so: str, if_not: str) -> str:
    named = {("1", "0"): "{cuda_on}", ("0", "1"): "{cuda_off}", ("TRUE", "FALSE"): "{cuda_true}"}
    return named.get((if_so, if_not), f"{{cuda?{if_so}:{if_not}}}")


def _yes_and_no(variable: Variable) -> tuple[str, str]:
    """Returns how the script writes yes and no for this variable."""
    for seen in [*variable.compared_with, variable.default or ""]:
        for pair in _PAIRS.items():
            if seen.lower() in pair:
                recase = str.capitalize if seen.istitle() else str.lower
                if seen.isupper():
                    recase = str.upper
                return recase(pair[0]), recase(pair[1])
    # To a script that only asks whether it is set, 0 would mean yes.
    return "1", "0" if variable.is_parsed else ""


def _cibuildwheel_variables(scripts: BuildScripts) -> set[str]:
    """Returns the variables that the package's cibuildwheel settings give a Linux build."""
    table = tomllib.loads(scripts.others.get("pyproject.toml", "")).get("tool", {}).get("cibuildwheel", {})
    environment = table.get("linux", {}).get("environment", table.get("environment", {}))
    return set(re.findall(r"(?:^|\s)(\w+)=", environment) if isinstance(environment, str) else environment)


def _back_end_value(variable: Variable) -> str | None:
    named = _BACK_END.search(variable.name)
    framework = framework_of(named[1]) if named else None
    return "{{{}?{}:{}}}".format(framework.name, *_yes_and_no(variable)) if framework else None


def _holds_archs(variable: Variable) -> bool:
    if not _ARCHS.search(variable.name) or re.search("HIP|ROCM|AMD", variable.name):
        return False
    # Beside code for AMD's GPUs, a name that does not say CUDA is for those.
    return bool(re.search("CUDA|NVCC|SM", variable.name)) or not re.search(r"gfx\d|-offload", variable.script)


def _arch_list(variable: Variable) -> str:
    """Chooses the placeholder that writes archs as the variable's default does, or else as its script reads them."""
    script = variable.script
    example = variable.default if variable.default and re.search(r"\d", variable.default) else ""
    if "arch=" in example or variable.name.endswith(("GENCODE", "GENCODES")):
        return "{archs_nvcc}"
    if "-real" in example or ("ARCHITECTURES" in variable.name and "." not in example and "int(" not in script):
        return "{archs_cmake}"
    name = "archs_plain"
    if "." in example or (not example and _READS_DOTTED_ARCHS.search(script)):
        name = "archs" if "+PTX" in script else "archs_dotted"
    between = re.search(r"\d[af]?([;, ])\d", example)
    separator = between[1] if between else variable.separator or ";"
    return f"{{{name}}}" if separator not in ", " else f"{{{name}:{separator}}}"


def _cmake_options(scripts: BuildScripts) -> Iterator[str]:
    """Yields the CMake options for CUDA that only the command line sets. scikit-build takes them in CMAKE_ARGS."""
    described = " ".join((scripts.python | scripts.others).values())
    if not re.search(r"scikit.build|skbuild|CMAKE_ARGS", described):
        return
    cmake = without_comments("\n".join(scripts.cmake.values()))
    if not re.search(r"(?i)\b(option|enable_language|project|find_package)\s*\([^)]*CUDA", cmake):
        cmake += without_comments("\n".join(scripts.vendored_cmake.values()))  # it only wraps another project
    passed_by_python = without_comments(" ".join(scripts.python.values()))
    declared = re.findall(r"(?i)\b(?:cmake_dependent_)?option\s*\(\s*(\w+)", cmake)
    cached = dict(re.findall(r'(?i)\bset\s*\(\s*(\w+)\s+"?([^\s)"]*)"?\s+CACHE\b(?![^)]*FORCE)', cmake))
    for name in dict.fromkeys([*declared, *cached]):
        if name in passed_by_python:
            continue
        if _CUDA_OFF.search(name):
            yield f"-D{name}={{cuda_off}}"
        elif _CUDA_ON.search(name) or (name in declared and re.fullmatch(r"([A-Z0-9]+_)?CUDA", name)):
            yield f"-D{name}={{cuda_on}}"
        elif name in cached and _ARCHS.search(name) and not name.startswith(("CMAKE_", "TORCH_")):
            yield f"-D{name}={'{archs_dotted}' if '.' in cached[name] else '{archs_plain}'}"
