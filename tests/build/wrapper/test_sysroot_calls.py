import pytest

from opwheel.build.wrapper.sysroot import with_host_compiler, with_relative_inputs, without_system_folders


@pytest.mark.parametrize(
    "given",
    ["-I/usr/include", "-isystem /usr/include/", "-L /usr/lib64", "-L/lib/x86_64-linux-gnu", "-isystem=/usr/include"],
)
def test_the_machines_c_library_is_out_of_reach(given):
    assert without_system_folders(["-c", *given.split(), "a.c"]) == ["-c", "a.c"]


def test_other_folders_of_the_machine_stay():
    arguments = ["-I/usr/include/eigen3", "-L/usr/local/cuda/lib64", "-DPREFIX=/usr/lib", "-rpath", "/usr/lib", "-Ilib"]
    assert without_system_folders(arguments) == arguments


@pytest.mark.parametrize("given", ["", "-ccbin /usr/bin/gcc", "--compiler-bindir=/usr/bin"])
def test_nvcc_gets_one_host_compiler(given):
    assert with_host_compiler([*given.split(), "a.cu"], "/ours/g++") == ["-ccbin=/ours/g++", "a.cu"]


def test_inputs_lose_the_jobs_folder_and_macros_and_outputs_keep_it(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    links = {"/cache/torch": "framework"}
    kept = [f'-DDATA="{tmp_path}/data"', f"-I{tmp_path}2", "-c", "-o", f"{tmp_path}/a.o"]
    inputs = [
        f"{tmp_path}/a.c",
        "-I/cache/torch/include",
        "-isystem",
        "/cache/torch",
        f"-ffile-prefix-map={tmp_path}=.",
    ]
    relative = ["../a.c", "-I../framework/include", "-isystem", "../framework", "-ffile-prefix-map=..=."]
    assert with_relative_inputs([*inputs, *kept], tmp_path, links) == [*relative, *kept]
    assert with_relative_inputs(inputs, tmp_path, links) == inputs  # it links too
    assert with_relative_inputs([*inputs, *kept], tmp_path / "elsewhere", links) == [*inputs, *kept]
