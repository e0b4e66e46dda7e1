"""Runs a job on this machine, in the steps that cibuildwheel would take."""

import os
import subprocess
import sys
from pathlib import Path

from opwheel import process
from opwheel.build.job import Job, StepFailed
from opwheel.cache.uv import make_environment, uv_program, uv_settings
from opwheel.errors import WheelFault

# cmd.exe does not understand the way that quotes in a list of arguments are escaped.
_CMD = [sys.executable, "-I", "-c", "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1], shell=True))"]
_SHELL = _CMD if sys.platform == "win32" else ["sh", "-c"]


def build_on_host(job: Job, kind: str = "wheel") -> Path:
    """Returns the unrepaired wheel, or the sdist."""
    from cibuildwheel.util.helpers import prepare_command

    user, context, out = job.recipe.settings, job.context, job.folder / "built"
    places = {"project": job.staged, "package": job.staged / job.recipe.sources.package}
    sysroot = job.dependencies.sysroot
    base = sysroot.python if sysroot else job.recipe.build.target.python
    python = make_environment(context.store, job.folder / "python", base, context.log)
    environment = _environment(job, python)
    job.library_paths += filter(None, environment.get("LD_LIBRARY_PATH", "").split(os.pathsep))

    def run(step: str, *command: str | Path) -> None:
        finished = process.run(command, env=environment, cwd=job.staged, log=context.log, timeout=context.seconds_left)
        if not finished.ok:
            raise StepFailed(step, finished)

    if user.before_all or user.before_build or job.recipe.build.before:
        # Such commands count on pip, which must be this environment's and not the machine's.
        run("installing pip", uv_program(), "pip", "install", "--no-config", "--python", python, "pip")
    for step, command in (("before-all", user.before_all), ("before-build", user.before_build)):
        if command:
            run(step, *_SHELL, prepare_command(command, **places))
    run("preparing the build", python, job.program, "prepare")
    if job.recipe.is_cross:  # only now, or the build's tools would be installed for the other CPU
        environment["_PYTHON_HOST_PLATFORM"] = job.recipe.build.os
    flags = [f"--{kind}", "--no-isolation", "--skip-dependency-check"]
    if kind == "wheel":
        flags += [f"--config-setting={prepare_command(setting, **places)}" for setting in job.config_settings]
    # -I: a folder of the package's named `build` must not shadow the tool.
    run("the build", python, "-I", "-m", "build", *flags, "--outdir", out, places["package"])
    return next(out.iterdir())


def _environment(job: Job, python: Path) -> dict[str, str]:
    environment = job.recipe.shell | uv_settings(job.context.store) | job.defaults
    environment["VIRTUAL_ENV"] = str(python.parent.parent)
    environment["PATH"] = os.pathsep.join([str(python.parent), os.environ["PATH"]])
    if job.recipe.settings.parsed_environment:
        try:
            environment = job.recipe.settings.parsed_environment.as_dictionary(environment)
        except subprocess.CalledProcessError as error:
            raise WheelFault(f"a command in cibuildwheel's `environment` setting failed: {error}") from error
    for name, paths in job.prefixes.items():
        environment[name] = os.pathsep.join(filter(None, [*paths, environment.get(name)]))
    if job.end_of_path:
        environment["PATH"] += os.pathsep + job.end_of_path
    return environment | job.variables
