"""The page's command for a uv project, pasted into projects as people have them."""

import tomllib

import pytest

from kit.frameworks import PYTHON
from kit.projects import write_files
from kit.sites import release_to, shown

CU130, CU126 = "1.1+torch2.11.stable.cu130", "1.1+torch2.14.cu126"
PYTORCH = '[[tool.uv.index]]\nname = "pytorch"\nurl = "{own}/%s"\n'
PINNED = PYTORCH + 'explicit = true\n\n[tool.uv.sources]\ntorch = {{ index = "pytorch" }}\n'


@pytest.fixture(scope="module")
def commands(browser, world):
    with browser.new_page() as page:
        return {cuda: shown(page, world.site, "pyproject", version="2.14", cuda=cuda) for cuda in ("12.6", "13.0")}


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


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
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
    assert "warning" not in project.paste(commands["12.6"])
    after = project.settings
    assert project.installed() == {"helper": helper, "myop": CU126, "torch": "2.14.1+cu126"}
    assert set(after["project"]["dependencies"]) == {*before["project"]["dependencies"], f"myop=={CU126}"}
    assert [index for index in project.indexes.values() if index["name"] != "myop"] == before["tool"]["uv"]["index"]
    assert after["tool"]["uv"]["sources"] == {**before["tool"]["uv"].get("sources", {}), "myop": {"index": "myop"}}


def test_a_dependency_that_only_pytorchs_index_has_comes_from_there(page, world, tmp_path):
    world.own.add("torch", "2.14.1+cu128", requires=["triton==3.8"], under="cu128")
    world.own.add("triton", "3.8", under="cu128")
    build = ("torch", ["2.14.1"], "12.8", {"framework_index": f"{world.own.url}/cu128", "companions": ("triton",)})
    release_to(world.folder / "arm", "1.0", build)
    project = Project(world, tmp_path)
    project.paste(shown(page, f"{world.site}../arm/", "pyproject"))
    assert project.installed() == {"myop": "1.0+torch2.14.cu128", "torch": "2.14.1+cu128", "triton": "3.8"}


def test_a_build_of_torch_that_the_wheel_does_not_fit_is_kept_and_named(world, commands, tmp_path):
    project = Project(world, tmp_path, ["torch"], PINNED % "cpu")
    assert "gives torch 2.14.1+cpu, and this wheel needs one for CUDA 13" in project.paste(commands["13.0"])
    assert project.indexes["pytorch"]["url"].endswith("/cpu")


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


@pytest.mark.parametrize(
    ("dependencies", "rest", "message"),
    [
        (["helper>5"], "", "myop was not added"),
        ([], '[tool.uv]\nindex = [{{name = "a", url = "{own}"}}]\n', "write each as [[tool.uv.index]]"),
    ],
)
def test_a_failure_changes_nothing(world, commands, tmp_path, dependencies, rest, message):
    project = Project(world, tmp_path, dependencies, rest)
    before = project.file.read_bytes()
    assert message in project.paste(commands["12.6"], expect=1)
    assert project.file.read_bytes() == before and not (tmp_path / "uv.lock").exists()


def test_outside_a_project_it_says_how_to_make_one(world, commands, tmp_path):
    assert "`uv init` makes one" in world.paste(commands["13.0"], tmp_path, expect=1)
