"""Runs a workflow as GitHub does: each job in a folder of its own, with only outputs and artifacts between them.

`run` steps are executed as they are written. Only the actions are stood in for, in library.py.
"""

import itertools
import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from ruamel.yaml import YAML

from kit.actions.expressions import as_text, holds, interpolate
from kit.actions.library import ACTIONS, StepFailed
from kit.github import REPOSITORY

_MAX_JOBS, _MAX_OUTPUT_BYTES, _MAX_SUMMARY_BYTES = 256, 2**20, 2**20


@dataclass
class Hosting:
    """What GitHub keeps between runs, and the repository's settings."""

    github: object
    repository: Path
    folder: Path
    runners: dict  # each label's environment variables
    downloads: Path  # copied into each job's temporary folder, to spare it the wait for them
    jobs_at_once: int = 2
    step_seconds: int = 900
    around_job: Callable = nullcontext  # gives a context for the steps of the job that it is called with
    caches: list = field(default_factory=list)
    pypi: dict = field(default_factory=dict)
    pypi_folder: Path | None = None  # of an index that serves what is uploaded
    test_pypi: dict = field(default_factory=dict)
    secrets: dict = field(default_factory=dict)
    attested: dict = field(default_factory=dict)
    numbers: itertools.count = field(default_factory=itertools.count)


@dataclass
class Job:
    run: "WorkflowRun"
    name: str
    permissions: dict
    environment: str | None
    labels: list
    folder: Path
    log: str = ""
    summary: str = ""
    restored: list = field(default_factory=list)  # cache keys
    taken: list = field(default_factory=list)  # artifacts, each with the id of its run
    path: str = ""  # what its steps have put before PATH
    failed: bool = False

    @property
    def workspace(self):
        return self.folder / "work"


class WorkflowRun:
    def __init__(self, hosting, file, event_name, ref, sha, *, event=None, inputs=None, fork=None, approved=False):
        """`fork` names the repository that a pull request comes from."""
        self.hosting, self.event_name, self.ref, self.sha = hosting, event_name, ref, sha
        self.event, self.fork, self.approved = event or {}, fork, approved
        shown = ["git", "show", f"{sha}:.github/workflows/{file}"]
        self.workflow = YAML(typ="safe").load(subprocess.check_output(shown, cwd=hosting.repository))
        assert self._is_triggered(), f"{file} does not run on {event_name} of {ref}"
        declared = (self.workflow["on"].get("workflow_dispatch") or {}).get("inputs", {}) if inputs else {}
        self.inputs = {name: each.get("default") for name, each in declared.items()} | (inputs or {})
        head = self.event.get("pull_request", {}).get("head", {}).get("sha", sha)
        self.record = hosting.github.add_run(head_sha=head, event=event_name, head_repository=fork or REPOSITORY)
        listed = subprocess.check_output(["git", "rev-list", "--all"], cwd=hosting.repository, text=True)
        hosting.github.settings.history = listed.split()
        self.attempt, self.results, self.outputs, self.jobs = 0, {}, {}, {}

    def run(self, *, until=None):
        """Run the jobs that have not succeeded, and those after them: the first time, that is all of them."""
        self.attempt += 1
        again = set()
        for key in self._in_order():
            job = self.workflow["jobs"][key]
            if key == until:
                break
            if self.results.get(key) != "success" or again & self._ancestors(key):
                self._run_job(key, job, only_failed=not again & self._ancestors(key))
                again |= {key} if self.results[key] != "skipped" else set()
        return self

    def run_all_again(self):
        self.results, self.jobs = {}, {}
        return self.run()

    def job(self, name):
        (found,) = [job for each, job in self.jobs.items() if re.fullmatch(name, each)]
        return found

    @property
    def log(self):
        return "\n".join(f"===== {job.name}\n{job.log}" for job in self.jobs.values())

    def _is_triggered(self):
        if self.event_name != "push":
            return self.event_name in self.workflow["on"]
        _, kind, name = self.ref.split("/", 2)
        filters = self.workflow["on"]["push"].get("tags" if kind == "tags" else "branches", [])
        # As in a regular expression, + and ? repeat, brackets give a choice, and a backslash escapes.
        patterns = [re.sub(r"(?<!\\)\*", "[^/]*", each.replace(".", r"\.")) for each in filters]
        return any(re.fullmatch(pattern, name) for pattern in patterns)

    def _in_order(self):
        """The jobs as they are written, except that one waits for those that it needs."""
        order = []
        while waiting := [key for key in self.workflow["jobs"] if key not in order]:
            order.append(next(key for key in waiting if set(self._needs(key)) <= set(order)))
        return order

    def _needs(self, key):
        needs = self.workflow["jobs"][key].get("needs", [])
        return [needs] if isinstance(needs, str) else needs

    def _ancestors(self, key):
        return {each for need in self._needs(key) for each in {need, *self._ancestors(need)}}

    def _run_job(self, key, job, *, only_failed):
        github = {"event_name": self.event_name, "ref": self.ref, "ref_name": self.ref.split("/", 2)[2]}
        github |= {"run_id": self.record["id"], "run_attempt": self.attempt, "run_number": 1, "event": self.event}
        needs = {need: {"result": self.results[need], "outputs": self.outputs[need]} for need in self._needs(key)}
        context = {"github": github, "inputs": self.inputs, "needs": needs, "matrix": {}}
        context["secrets"] = {} if self.fork else self.hosting.secrets
        # A skipped job skips all that come after it, however far down, unless they call a status function.
        before = {self.results[ancestor] for ancestor in self._ancestors(key)}
        self.results[key], self.outputs[key] = "skipped", {}
        if not holds(job.get("if"), context, success=before <= {"success"}, failure="failure" in before):
            return
        entries = interpolate(job["strategy"]["matrix"], context)["include"] if "strategy" in job else [{}]
        assert 0 < len(entries) <= _MAX_JOBS
        of_entries = [context | {"matrix": each, "strategy": {"job-index": at}} for at, each in enumerate(entries)]
        contexts = {interpolate(job["name"], each): each for each in of_entries}
        assert len(contexts) == len(entries)
        due = [name for name in contexts if not (only_failed and name in self.jobs and not self.jobs[name].failed)]
        with ThreadPoolExecutor(self.hosting.jobs_at_once) as pool:
            list(pool.map(lambda name: self._run_steps(key, job, name, contexts[name]), due))
        excused = {name for name, each in contexts.items() if interpolate(job.get("continue-on-error"), each)}
        self.results[key] = (
            "failure" if any(self.jobs[name].failed for name in contexts.keys() - excused) else "success"
        )

    def _run_steps(self, key, definition, name, context):
        permissions = definition.get("permissions", self.workflow["permissions"])
        permissions = dict.fromkeys(permissions, "read") if self.fork else permissions
        environment, labels = definition.get("environment"), interpolate(definition["runs-on"], context)
        environment = interpolate(environment["name"] if isinstance(environment, dict) else environment, context)
        folder = self.hosting.folder / f"job {next(self.hosting.numbers)}"
        job = self.jobs[name] = Job(
            self, name, permissions, environment, [labels] if isinstance(labels, str) else labels, folder
        )
        if problem := self._refusal(job):
            job.log, job.failed = problem, True
            return
        job.workspace.mkdir(parents=True)
        shutil.copytree(self.hosting.downloads, folder / "temp", symlinks=True, copy_function=os.link)
        (folder / "event.json").write_text(json.dumps(self.event))
        context = context | {"steps": {}, "runner": {"temp": str(folder / "temp")}}
        context["github"] = context["github"] | {"token": self.hosting.github.token(**permissions)}
        with self.hosting.around_job(job):
            for step in definition["steps"]:
                self._try_step(job, definition, step, context)
        # Thousands of files, which are far quicker to remove now than when the session ends.
        shutil.rmtree(folder / "temp/opwheel", ignore_errors=True)
        outputs = {name: as_text(interpolate(value, context)) for name, value in definition.get("outputs", {}).items()}
        assert len("".join(outputs.values()).encode("utf-16")) <= _MAX_OUTPUT_BYTES
        self.outputs[key] = outputs

    def _try_step(self, job, definition, step, context):
        if holds(step.get("if"), context, success=not job.failed, failure=job.failed):
            try:
                context["steps"][step.get("id")] = {"outputs": self._run_step(job, definition, step, context) or {}}
            except StepFailed as failure:
                job.log += f"{failure}\n"
                job.failed |= not step.get("continue-on-error", False)

    def _refusal(self, job):
        if job.environment in self.hosting.github.reviewed_environments and not self.approved:
            return "the reviewers rejected the deployment"
        if not self.hosting.github.settings.admits(job.environment, self.ref):
            return f"{self.ref} may not deploy to {job.environment}, due to environment protection rules"
        return None

    def _run_step(self, job, definition, step, context):
        if "uses" in step:
            action, _, commit = step["uses"].partition("@")
            assert re.fullmatch("[0-9a-f]{40}", commit)
            inputs = {
                name.replace("-", "_"): interpolate(value, context) for name, value in step.get("with", {}).items()
            }
            return ACTIONS[action](job, **inputs)
        script, output, summary, path = (job.folder / name for name in ("step.sh", "output", "summary", "path"))
        for file in (script, output, summary, path):
            file.write_text(as_text(interpolate(step["run"], context)) if file == script else "")
        declared = self.workflow.get("env", {}) | definition.get("env", {}) | step.get("env", {})
        variables = self.hosting.runners[job.labels[-1]] | {
            "GITHUB_ACTIONS": "true",
            "GITHUB_API_URL": self.hosting.github.api.url,
            "GITHUB_EVENT_PATH": job.folder / "event.json",
            "GITHUB_OUTPUT": output,
            "GITHUB_PATH": path,
            "GITHUB_REF_NAME": context["github"]["ref_name"],
            "GITHUB_SHA": self.sha,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_RUN_ID": self.record["id"],
            "GITHUB_STEP_SUMMARY": summary,
            "RUNNER_TEMP": job.folder / "temp",
            **{name: as_text(interpolate(value, context)) for name, value in declared.items()},
        }
        variables["PATH"] = job.path + variables["PATH"]
        if job.permissions.get("id-token") == "write":
            variables["ACTIONS_ID_TOKEN_REQUEST_URL"] = f"{self.hosting.github.api.url}/oidc"
            variables["ACTIONS_ID_TOKEN_REQUEST_TOKEN"] = context["github"]["token"]
        assert step.get("shell", self.workflow["defaults"]["run"]["shell"]) == "bash"
        finished = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", script],
            cwd=job.workspace,
            env={name: str(value) for name, value in variables.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=self.hosting.step_seconds,
        )
        assert "Traceback (most recent call last)" not in finished.stdout or "opwheel/cli/" not in finished.stdout, (
            finished.stdout
        )
        assert summary.stat().st_size <= _MAX_SUMMARY_BYTES
        job.log, job.summary = job.log + finished.stdout, job.summary + summary.read_text(encoding="utf-8")
        job.path = "".join(folder + os.pathsep for folder in path.read_text().splitlines()) + job.path
        if finished.returncode:
            raise StepFailed(f"exit code {finished.returncode}")
        return dict(line.split("=", 1) for line in output.read_text(encoding="utf-8").splitlines())
