"""A repository on the stand-in for GitHub, whose runners install opwheel from a wheel of these sources."""

import os
import subprocess
import sys
from pathlib import Path

from kit.actions_runner import Hosting, WorkflowRun
from kit.github import REPOSITORY
from kit.projects import write_files
from kit.repositories import commit_all, git
from kit.rigs import REPOSITORY as OPWHEEL_SOURCES
from opwheel.ci.github.jobs import HOSTED_RUNNERS
from opwheel.model.platform import Python
from opwheel.store import Store
from opwheel.store.uv import find_python, uv_program


class HostedRepository:
    def __init__(self, folder, github, variables):
        """The runners have this process's variables, and these."""
        self.folder, self.github, self.root = folder, github, folder / "repository"
        self.variables = _runner_variables(folder) | variables
        self.source = _install_opwheel(folder, self.variables)
        runners = {label: dict(self.variables) for label in HOSTED_RUNNERS.values()}
        self.hosting = Hosting(github, self.root, folder / "jobs", runners, folder / "downloads")
        (self.hosting.downloads / "cache").mkdir(parents=True)
        self.root.mkdir()
        git(self.root, "init", "--initial-branch=main")

    def opwheel(self, *arguments):
        """The one that the workflows install."""
        subprocess.run(["opwheel", *arguments], cwd=self.root, env=self.variables, check=True)

    def generate_and_commit(self):
        self.opwheel("generate")
        return commit_all(self.root)

    def download_toolkit(self):
        """The CUDA toolkit and ccache, once, by building the project outside any workflow."""
        self.opwheel("build", "--no-smoke", "--only=*-cu*", "--out", self.folder / "out")
        for kind in ("toolkits", "tools"):
            (self.folder / "cache" / kind).rename(self.hosting.downloads / "cache" / kind)

    def pull_request(self, number, files, *, fork=None, **options):
        """Its run is on the merge of a branch with these changes, which is not yet started."""
        base = git(self.root, "rev-parse", "main")
        git(self.root, "checkout", "-B", f"pull-{number}")
        write_files(self.root, files)
        git(self.root, "add", ".")
        git(self.root, "commit", "-m", "Propose something")
        head = git(self.root, "rev-parse", "HEAD")
        git(self.root, "checkout", "-B", f"merge-{number}", base)
        git(self.root, "merge", "--no-ff", "-m", "Merge", head)
        merge = git(self.root, "rev-parse", "HEAD")
        git(self.root, "checkout", "main")
        pull = self.github.pulls[number] = {
            "labels": [],
            "head": {"sha": head, "repo": {"full_name": fork or REPOSITORY}},
            "base": {"sha": base, "repo": {"full_name": REPOSITORY}},
        }
        ref, event = f"refs/pull/{number}/merge", {"pull_request": pull}
        return WorkflowRun(self.hosting, "wheels-pr.yml", "pull_request", ref, merge, event=event, fork=fork, **options)

    def tag(self, tag):
        git(self.root, "tag", tag)
        self.github.tags.add(tag)
        commit = self.github.commits[tag] = git(self.root, "rev-parse", tag)
        return WorkflowRun(self.hosting, "wheels-release.yml", "push", f"refs/tags/{tag}", commit)

    def on_main(self, file, event_name, **inputs):
        head = git(self.root, "rev-parse", "main")
        return WorkflowRun(self.hosting, file, event_name, "refs/heads/main", head, inputs=inputs)


def _runner_variables(folder):
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("GITHUB_", "GH_", "VIRTUAL_", "PYTHON"))
    }
    variables = inherited | {
        "OPWHEEL_CACHE_DIR": str(folder / "cache"),
        "PYTHONPYCACHEPREFIX": str(folder / "bytecode"),
    }
    write_files(folder, {"bin/.keep": ""})
    (folder / "bin" / "uv").symlink_to(uv_program())
    (folder / "bin" / "python3.12").symlink_to(find_python(Store(), Python(12)))
    # The opwheel under development is off PATH, so that jobs find only the one that they install.
    elsewhere = [each for each in os.get_exec_path() if not Path(each, "opwheel").exists()]
    path = os.pathsep.join([str(folder / "bin"), str(Path(sys.base_prefix, "bin")), *elsewhere])
    return variables | {"PATH": path, "UV_TOOL_DIR": str(folder / "tools"), "UV_TOOL_BIN_DIR": str(folder / "bin")}


def _install_opwheel(folder, variables):
    """Its dependencies come from the real index once, since the runners know only the stand-in's."""
    subprocess.run(
        [uv_program(), "build", "--quiet", "--wheel", "--out-dir", folder / "dist", OPWHEEL_SOURCES], check=True
    )
    source = next((folder / "dist").glob("*.whl")).as_uri()
    places = {name: variables[name] for name in ("PATH", "UV_TOOL_DIR", "UV_TOOL_BIN_DIR")}
    install = [uv_program(), "tool", "install", "--quiet", "--python=3.12", f"opwheel @ {source}"]
    subprocess.run(install, env=os.environ | places, check=True)
    return source
