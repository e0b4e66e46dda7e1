"""The page's command for a uv project, pasted into projects as people have them."""

import tomllib

import pytest

from kit.frameworks import PYTHON
from kit.projects import write_files
from kit.sites import release_to, shown
from kit.wheels import make_wheel
from opwheel.cuda import cuda_tag

CU130, CU126 = "1.1+torch2.11.stable.cu130", "1.1+torch2.14.cu126"
PYTORCH = '[[tool.uv.index]]\nname = "pytorch"\nurl = "{own}/%s"\n'
PINNED = PYTORCH + 'explicit = true\n\n[tool.uv.sources]\ntorch = {{ index = "pytorch" }}\n'


@pytest.fixture(scope="module")
def commands(tab, world):
    return {cuda: shown(tab[0], world.site, "pyproject", version="2.14", cuda=cuda) for cuda in ("12.6", "13.0")}


class Project:
    def __init__(self, world, folder, dependencies=(), rest="", newline="\n"):
        self.world, self.folder, self.file = world, folder, folder / "pyproject.toml"
        start = f'[project]\nname = "app"\nversion = "0"\nrequires-python = ">={PYTHON}"\n'
        text = f"{start}dependencies = {list(dependencies)}  # mine\n\n{rest.format(own=world.own.url)}"
        folder.mkdir(exist_ok=True)
        self.file.write_text(text, newline=newline)

    def paste(self, command, expect=0):
        return self.world.paste(command, self.folder, expect=expect)

    @property
    def settings(self):
        return tomllib.loads(self.file.read_text())

    @property
    def indexes(self):
        return {index["name"]: index for index in self.settings["tool"]["uv"]["index"]}

    def files(self):
        return {file.name: file.read_bytes() for file in self.folder.iterdir() if file.is_file()}

    def installed(self):
        """The versions, which locking and syncing from nothing must give again."""
        listed = self.paste("uv lock -q --check && uv pip freeze -q")
        (self.folder / "uv.lock").unlink()
        assert self.paste("uv lock -q && uv sync -q && uv pip freeze -q") == listed
        return dict(line.split("==") for line in listed.splitlines())


def test_a_new_project_takes_only_the_op_from_our_index(world, commands, tmp_path):
    world.paste("uv init -q --bare", tmp_path)
    world.paste(commands["13.0"], tmp_path)
    written = (tmp_path / "pyproject.toml").read_text()
    ours = {"name": "myop", "url": f"{world.site}torch2.14-cu130/", "explicit": True}
    assert tomllib.loads(written)["tool"]["uv"] == {"index": [ours], "sources": {"myop": {"index": "myop"}}}
    assert world.paste("uv sync -q --locked && uv pip freeze -q", tmp_path) == f"myop=={CU130}\ntorch==2.14.1\n"
    world.paste(commands["13.0"], tmp_path)
    assert (tmp_path / "pyproject.toml").read_text() == written


@pytest.mark.parametrize("newline", [pytest.param("\n", marks=pytest.mark.slow), "\r\n"])
def test_pytorchs_index_gives_only_torch_and_another_pick_changes_both(world, commands, tmp_path, newline):
    project = Project(world, tmp_path, ["helper"], newline=newline)
    project.paste(commands["12.6"])
    assert project.installed() == {"helper": "1.0", "myop": CU126, "torch": "2.14.1+cu126"}
    project.paste(commands["13.0"])
    assert project.installed() == {"helper": "1.0", "myop": CU130, "torch": "2.14.1"}
    assert all(index["explicit"] for index in project.indexes.values())


@pytest.mark.parametrize(
    ("rest", "helper"),
    [(PINNED % "cu126", "1.0"), (PINNED % "mirror", "1.0"), (PYTORCH % "mirror", "0.1")],
    ids=["pinned", "at another address", "not explicit"],
)
def test_a_projects_own_index_and_dependencies_stay_as_they_are(world, commands, tmp_path, rest, helper):
    project = Project(world, tmp_path, ["helper", "torch>=2.12,<2.15"], rest)
    before = project.settings
    assert "warning" not in project.paste(commands["12.6"]) and "# mine" in project.file.read_text()
    after = project.settings
    assert project.installed() == {"helper": helper, "myop": CU126, "torch": "2.14.1+cu126"}
    assert set(after["project"]["dependencies"]) == {*before["project"]["dependencies"], f"myop=={CU126}"}
    assert [index for index in project.indexes.values() if index["name"] != "myop"] == before["tool"]["uv"]["index"]
    assert after["tool"]["uv"]["sources"] == {**before["tool"]["uv"].get("sources", {}), "myop": {"index": "myop"}}


def test_a_dependency_that_only_pytorchs_index_has_comes_from_there(page, world, tmp_path):
    builds, tritons = [], {"12.8": "3.8", "12.9": "3.9"}
    for cuda, triton in tritons.items():
        tag = cuda_tag(cuda)
        world.own.add("torch", f"2.14.1+{tag}", requires=[f"triton=={triton}"], under=tag)
        world.own.add("triton", triton, under=tag)
        fields = {"framework_index": f"{world.own.url}/{tag}", "companions": ("triton",)}
        builds.append(("torch", ["2.14.1"], cuda, fields))
    release_to(world.folder / "arm", "1.0", *builds)
    project = Project(world, tmp_path)
    for cuda, triton in tritons.items():
        project.paste(shown(page, f"{world.site}../arm/", "pyproject", cuda=cuda))
        tag = cuda_tag(cuda)
        assert project.installed() == {"myop": f"1.0+torch2.14.{tag}", "torch": f"2.14.1+{tag}", "triton": triton}
    assert "triton==3.8" in project.paste(shown(page, f"{world.site}../arm/", "uv", cuda="12.8") + " --reinstall")


def test_a_build_of_torch_that_the_wheel_does_not_fit_is_named_and_nothing_changes(world, commands, tmp_path):
    project = Project(world, tmp_path, ["torch"], PINNED % "cpu")
    project.paste("uv sync -q")
    before = project.files()
    assert "gives torch 2.14.1+cpu, and this wheel needs one for CUDA 13" in project.paste(commands["13.0"], expect=1)
    assert project.files() == before and project.installed() == {"torch": "2.16.0+cpu"}


def test_a_second_package_of_the_site_shares_the_index_and_keeps_it(world, commands, tmp_path):
    index = world.folder / "myop/torch2.14-cu126"
    wheel = make_wheel(index / "otherop", "otherop", CU126, requires=["torch==2.14.*"])
    (wheel.parent / "index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')
    project = Project(world, tmp_path, ["helper"])
    project.paste(commands["12.6"])
    indexes = project.indexes
    project.paste(commands["12.6"].replace('"myop==', '"otherop=='))
    assert project.indexes == indexes
    project.paste(commands["13.0"])
    assert project.installed().items() >= {"myop": CU130, "otherop": CU126}.items()


def test_an_index_of_ours_that_the_project_lists_keeps_its_settings(world, commands, tmp_path):
    """It may supply another package, which would else be looked for on PyPI."""
    project = Project(world, tmp_path, rest=f'[[tool.uv.index]]\nname = "ops"\nurl = "{world.site}torch2.14-cu130/"\n')
    before = project.indexes
    project.paste(commands["13.0"])
    assert project.indexes == before and project.installed()["myop"] == CU130


@pytest.mark.parametrize(("declared", "kept"), [("torch==2.14.0", "torch==2.14.0"), ("torch==2.12.0", "torch==2.14.*")])
def test_a_requirement_on_torch_is_changed_only_if_it_rules_out_the_pick(world, commands, tmp_path, declared, kept):
    project = Project(world, tmp_path, [declared])
    project.paste(commands["13.0"])
    assert set(project.settings["project"]["dependencies"]) == {kept, f"myop=={CU130}"}


def test_an_index_that_has_the_packages_name_is_not_displaced(world, commands, tmp_path):
    project = Project(world, tmp_path, ["helper"], (PYTORCH % "cu126").replace("pytorch", "myop"))
    theirs = project.indexes["myop"]
    project.paste(commands["12.6"])
    assert project.indexes["myop"] == theirs and project.indexes["myop-2"]["explicit"]


def test_a_member_keeps_the_torch_of_its_workspace(world, commands, tmp_path):
    Project(world, tmp_path, rest='[tool.uv.workspace]\nmembers = ["part"]\n\n' + PINNED % "mirror")
    write_files(tmp_path, {"part/pyproject.toml": '[project]\nname = "part"\nversion = "0"\n', "part/src/a.py": ""})
    assert "torch==2.14.1+cu126" in world.paste(commands["12.6"], tmp_path / "part/src")
    assert tomllib.loads((tmp_path / "part/pyproject.toml").read_text())["tool"]["uv"]["sources"].keys() == {"myop"}


def test_a_member_takes_only_torch_from_an_explicit_index_of_its_workspace(world, commands, tmp_path):
    Project(
        world, tmp_path, rest='[tool.uv.workspace]\nmembers = ["part"]\n\n' + PYTORCH % "cu126" + "explicit = true\n"
    )
    write_files(tmp_path, {"part/pyproject.toml": '[project]\nname = "part"\nversion = "0"\n'})
    assert "helper==1.0" in world.paste(commands["12.6"], tmp_path / "part")
    indexes = tomllib.loads((tmp_path / "part/pyproject.toml").read_text())["tool"]["uv"]["index"]
    assert all(index.get("explicit") for index in indexes)


@pytest.mark.parametrize("signal", [pytest.param("INT", marks=pytest.mark.slow), "HUP"])
def test_an_interruption_changes_nothing(world, commands, tmp_path, signal):
    """The project's build backend sends it to the script, once the lock is written."""
    backend = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
    project = Project(world, tmp_path, ["torch"], backend)
    stop = f"os.kill(int(open(f'/proc/{{os.getppid()}}/stat').read().split()[3]), signal.SIG{signal})"
    write_files(tmp_path, {"backend.py": f"import os, signal\n{stop}\n"})
    project.paste("uv lock -q")
    before = project.files()
    assert "myop was not added" in project.paste(commands["12.6"], expect=1)
    assert project.files() == before


@pytest.mark.parametrize(
    ("dependencies", "rest", "message"),
    [
        (["helper>5"], "", "myop was not added"),
        ([], '[tool.uv]\nindex = [{{name = "a", url = "{own}"}}]\n', "write each as [[tool.uv.index]]"),
    ],
)
def test_a_failure_changes_nothing(world, commands, tmp_path, dependencies, rest, message):
    project = Project(world, tmp_path, dependencies, rest)
    before = project.files()
    assert message in project.paste(commands["12.6"], expect=1)
    assert project.files() == before


def test_outside_a_project_it_says_how_to_make_one(world, commands, tmp_path):
    assert "`uv init` makes one" in world.paste(commands["13.0"], tmp_path, expect=1)
