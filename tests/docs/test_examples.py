"""Tries every example in the docs. tests/e2e/linux/test_tutorial.py also follows the tutorial to its end."""

import contextlib
import io
import json
import re
import shlex
import subprocess
import sys
from dataclasses import fields

import pytest

from kit.cli import opwheel
from kit.compilers import elf
from kit.docs import PAGES, REPOSITORY, TUTORIAL, blocks, code_spans, name_of
from kit.frameworks import index_environment
from kit.index import LocalIndex
from kit.linking import World
from kit.projects import write_files
from opwheel.cli.app import make_parser
from opwheel.matrix import Matrix, load_matrix
from opwheel.matrix.load import section_in
from opwheel.verify.findings import GpuSupport

CLI = make_parser()
BLOCKS = [block for page in PAGES for block in blocks(page)]
AXES = {"os": "linux", "python": "3.12", "frameworks": "{torch: 2.14}"}
OTHER_TOOLS_OPTIONS = {"--compress-mode=size", "--no-compress", "--find-links", "--list"}
each_page = pytest.mark.parametrize("page", PAGES, ids=name_of)


def test_source_code_is_a_file_of_the_tutorial_or_an_excerpt_from_a_real_file():
    for block in BLOCKS:
        if block.language in ("yaml", "sh", "console", "json", "text"):
            continue
        assert block.file, f"name the file on the line above this block: {block}"
        if block.page != TUTORIAL:
            assert block.text in (REPOSITORY / block.file).read_text(encoding="utf-8")


def matrix_keys(section=Matrix, prefix=""):
    """Every key with its dotted path, in which torch stands for each framework."""
    for name, field in section.model_fields.items():
        yield prefix + name
        if inner := section_in(field.annotation):
            yield from matrix_keys(inner, "frameworks.torch." if name == "frameworks" else f"{prefix}{name}.")


KEYS = list(matrix_keys())


def as_matrix_text(span):
    """Turns `release.site: false`, or `site: false` alone, into nested YAML."""
    key, _, value = span.partition(": ")
    paths = [key] if key in KEYS else [path for path in KEYS if path.endswith(f".{key}")]
    assert paths, f"no key for `{span}`"
    top, *inner = paths[0].split(".")
    siblings = "versions: 2.14, " if top == "frameworks" else ""
    for name in reversed(inner):
        value, siblings = f"{{{siblings}{name}: {value}}}", ""
    return f"{top}: {value}\n"


@each_page
def test_yaml_loads_as_a_matrix(page, tmp_path):
    examples = [block.text for block in blocks(page) if block.language == "yaml"]
    examples += [as_matrix_text(span) for span in code_spans(page) if re.match(r"[a-z_.]+: \S", span)]
    for text in examples:
        axes = [f"{key}: {value}\n" for key, value in AXES.items() if not re.search(rf"(?m)^{key}:", text)]
        write_files(tmp_path, {"build_matrix.yaml": text + "".join(axes)})
        load_matrix(tmp_path / "build_matrix.yaml")


@each_page
def test_keys_that_a_page_names_exist(page):
    sections = "|".join(Matrix.model_fields)
    named = [span for span in code_spans(page) if re.fullmatch(rf"({sections})\.(?!py$)[a-z_.]+", span)]
    assert [key for key in named if key not in KEYS] == []


def shell_lines(page):
    for block in blocks(page):
        if block.language == "sh":
            yield from block.text.splitlines()
        elif block.language == "console":
            yield from re.findall(r"(?m)^\$ (.*)", block.text)


def commands(lines):
    """The arguments of each line that calls opwheel or its client script, or that is like `build --check`."""
    for line in lines:
        arguments = re.sub(r"^(opwheel|python opwheel-client\.py) ", "", line)
        is_bare_command = " --" in line and line.split()[0] in CLI.commands.choices
        if arguments != line or is_bare_command:
            without_redirection = arguments.partition(" > ")[0]
            yield shlex.split(without_redirection, comments=True)


def subcommands(command):
    return command.commands.choices if command._subparsers else {}


def parse(arguments, *, is_whole):
    command = CLI
    while arguments and subcommands(command) and not arguments[0].startswith("-"):
        command, arguments = subcommands(command)[arguments[0]], arguments[1:]
    named = {word.partition("=")[0] for word in arguments if word.startswith("--")}
    assert named <= command._option_string_actions.keys(), f"{command.prog} {arguments}"
    try:
        with contextlib.redirect_stderr(io.StringIO()) as error:
            command.parse_args(arguments)
    except SystemExit as end:
        # A sentence may name a command without its arguments, or an option without its value.
        is_only_short = re.search("arguments are required|expected one argument", error.getvalue())
        assert end.code == 0 or (is_only_short and not is_whole), f"{arguments}: {error.getvalue()}"


@each_page
def test_commands_parse(page):
    for arguments in commands(shell_lines(page)):
        parse(arguments, is_whole=True)
    for arguments in commands(code_spans(page)):
        parse(arguments, is_whole=False)


def options_of(command):
    yield from command._option_string_actions
    for inner in subcommands(command).values():
        yield from options_of(inner)


@each_page
def test_options_that_a_page_names_exist(page):
    named = {span.split()[0] for span in code_spans(page) if span.startswith("--")}
    assert named - OTHER_TOOLS_OPTIONS <= {"--help", *options_of(CLI)}


def all_lines():
    return [line for page in PAGES for line in [*shell_lines(page), *code_spans(page)]]


def test_the_commands_that_compile_nothing_run_on_the_tutorials_package(tmp_path):
    def is_cheap(arguments):
        if "--tag" in arguments:  # it needs a published release
            return False
        return arguments[0] in ("init", "generate", "plan", "schema", "cache") or "--write-probe" in arguments[:-1]

    with LocalIndex(tmp_path / "index") as index:  # once it is down, releases come from the shipped facts
        options = {"cwd": tmp_path / "square", "env": index_environment(index, tmp_path / "cache")}
    files = {block.file: block.text for block in blocks(TUTORIAL) if block.file}
    matrix = files.pop("build_matrix.yaml")
    write_files(tmp_path / "square", files)
    opwheel("init", **options)
    write_files(tmp_path / "square", {"build_matrix.yaml": matrix})

    cheap = {tuple(arguments) for arguments in commands(all_lines()) if is_cheap(arguments)}
    outputs = {arguments: opwheel(*arguments, **options).stdout for arguments in sorted(cheap - {("init",)})}
    assert "4 cells in 2 builds" in outputs["plan",]

    for line in all_lines():
        if line.startswith("python probe.py "):
            command = [sys.executable, *shlex.split(line, comments=True)[1:]]
            probed = subprocess.run(command, cwd=tmp_path / "square", capture_output=True, text=True)
            assert "WHEEL" in probed.stdout + probed.stderr  # it accepts the options, and looks for that file
            assert "unrecognized" not in probed.stderr


def test_the_developer_sessions_exist():
    noxfile = (REPOSITORY / "noxfile.py").read_text(encoding="utf-8")
    named = set(re.findall(r"scripts/dev\.py -s (\w+)", "\n".join(all_lines())))
    assert {"wheels", "tests"} <= named <= set(re.findall(r"(?m)^def (\w+)\(session", noxfile))


def test_the_json_example_has_the_keys_that_verify_prints(tmp_path):
    (example,) = [json.loads(block.text) for block in BLOCKS if block.language == "json"]
    with LocalIndex(tmp_path / "index") as index:
        world = World(tmp_path, index)
        world.torch(version="2.4.0")
        world.torch(version="2.5.0")
        wheel = world.wheel({"ops/_ops.so": elf("_ops.so", calls=["absent"])}, requires=["torch"])
        printed = opwheel("verify", wheel, "--against", "torch>=2", "--json", env=world.variables, expect=1).stdout

    def keys(report):
        result = report["results"][0]
        return [set(part) for part in (report, report["ranges"][0], result, result["findings"][0])]

    assert keys(example) == keys(json.loads(printed))
    assert set(example["results"][0]["gpu"]) == {field.name for field in fields(GpuSupport)}
