"""Which GPU targets reach nvcc. tests/e2e/linux/test_build_systems.py gives them to the real one."""

import random
import shlex

import pytest

from opwheel.build.diagnostics import consistency
from opwheel.build.wrapper import call_log, command_line, gencode


def gencodes(*targets):
    return " ".join(gencode.as_arguments(gencode.from_names(targets)))


@pytest.mark.parametrize(
    ("flags", "targets"),
    [
        ("-gencode arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=compute_90", "sm_80 compute_90"),
        ("--generate-code=arch=compute_90a,code=[compute_90a,sm_90a]", "compute_90a sm_90a"),
        ("""--generate-code 'arch=compute_80,code="sm_80,sm_86"'""", "sm_80 sm_86"),
        ("-arch sm_86", "sm_86 compute_86"),
        ("--gpu-architecture=compute_80 -code=sm_80,sm_86", "sm_80 sm_86"),
        ("-arch=native", "native"),
        ("-Xptxas -arch=sm_80 -Xcompiler -arch", ""),
    ],
)
def test_each_spelling_is_read(flags, targets):
    found, others = gencode.take_targets(["-c", *shlex.split(flags), "a.cu"])
    assert list(found) == targets.split()
    assert others == ["-c", *(shlex.split(flags) if not targets else ()), "a.cu"]


@pytest.mark.parametrize(
    ("asked", "wanted", "kept"),
    [
        ("sm_75 sm_80 sm_90 compute_90", "sm_80", "sm_80"),
        ("sm_75 sm_80 sm_89 sm_90", "sm_86", "sm_80"),
        ("sm_80 sm_90 sm_100", "sm_90 compute_90", "sm_90"),
        ("sm_80 sm_90 compute_90", "sm_90 compute_90", "sm_90 compute_90"),
        ("sm_80 sm_90a compute_90a", "sm_80 sm_90 compute_90", "sm_80 sm_90a"),
        ("sm_80 sm_90a compute_90a", "sm_80 sm_90a compute_90a", "sm_80 sm_90a compute_90a"),
        ("sm_80 compute_80 sm_90 compute_90", "sm_80 compute_80", "sm_80 compute_80 compute_90"),
        ("sm_80 sm_90a compute_90a sm_100f", "sm_80", "sm_80 sm_90a sm_100f"),
        ("sm_90a", "sm_80 sm_90 compute_90", "sm_90a"),
        ("sm_80 sm_90", "sm_75 sm_80", "sm_80"),
        ("sm_75 compute_75", "sm_90", "compute_75"),
        ("sm_90 sm_100", "sm_80", "sm_90 sm_100"),
        ("lto_80 lto_90", "sm_80", "lto_80"),
        ("", "sm_80 compute_80", "sm_80 compute_80"),
        ("all-major sm_90a", "sm_80", "sm_80 sm_90a"),
    ],
)
def test_trimming(asked, wanted, kept):
    assert list(gencode.trimmed(gencode.from_names(asked.split()), wanted.split())) == kept.split()


@pytest.mark.parametrize(
    ("asked", "kept"),
    [
        ("sm_70 compute_70 sm_80 sm_90a sm_100a", "sm_80 sm_90a"),
        ("native sm_70", "native"),
        ("sm_70", "sm_70"),
    ],
)
def test_what_the_toolkit_lacks_is_left_out_while_something_remains(asked, kept):
    assert list(gencode.compilable(gencode.from_names(asked.split()), ["80", "90a"])) == kept.split()


def test_trimming_never_adds_to_the_targets_that_a_script_names():
    generator = random.Random(0)
    names = [f"{kind}_{gpu}" for kind in ("sm", "compute") for gpu in ("75", "80", "86", "90", "90a", "100f", "120")]
    for _ in range(500):
        asked, wanted = (generator.sample(names, generator.randint(1, 5)) for _ in range(2))
        assert {*gencode.trimmed(gencode.from_names(asked), wanted)} <= {*asked}, (asked, wanted)


@pytest.mark.parametrize(
    ("asked", "problems"),
    [
        ("sm_80 sm_90a compute_90a", ["a.cu is compiled for 8.0 as PTX, which the script did not ask for"]),
        ("sm_80 compute_80 sm_90a sm_100", []),
        ("native", []),
    ],
)
def test_a_check_notices_a_target_that_was_added(asked, problems):
    call = call_log.Started("a.cu", "CUDA", asked.split(), ["sm_80", "compute_80", "sm_90a"], [], None)
    assert [each.problem for each in consistency.unasked_targets(call_log.CallLog([call], [], [], []))] == problems


def test_ptx_beside_its_machine_code_and_special_targets_are_not_called_extra():
    targets = gencode.from_names(["sm_75", "sm_80", "compute_80", "sm_90a"])
    assert gencode.unneeded(targets, ["sm_80"]) == ["sm_75"]


def test_flags_in_variables_and_option_files_count(tmp_path):
    (tmp_path / "flags.rsp").write_text(f'-I"a b" {gencodes("sm_90")}')
    environment = {"NVCC_APPEND_FLAGS": gencodes("sm_75")}
    arguments = command_line.with_hidden_nvcc_options(["--options-file", str(tmp_path / "flags.rsp")], environment)
    assert (arguments, environment) == (["-Ia b", gencodes("sm_90"), gencodes("sm_75")], {})


@pytest.mark.parametrize(
    ("flags", "after", "was"),
    [
        ("-std=c++20 -O3 -std=gnu++17", "-O3 -std=gnu++20", 17),
        ("--std c++14", "-std=c++20", 14),
        ("-O3", "-O3 -std=c++20", 17),
        ("-std=c++2b", "-std=c++2b", None),
    ],
)
def test_only_an_older_standard_is_raised(flags, after, was):
    assert command_line.with_standard(flags.split(), 20) == (after.split(), was)


@pytest.mark.parametrize(
    ("flags", "sources"),
    [("-c a.cu -o a.cu.o -MT b.cpp -include c.c", ["a.cu"]), ("-E a.cpp", []), ("-shared a.o -o a.so", [])],
)
def test_what_a_call_compiles(flags, sources):
    assert command_line.sources_of(flags.split()) == sources
