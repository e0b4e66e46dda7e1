"""Runs a job through cibuildwheel. It is told everything by variables, so the package's files stay as they are."""

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from opwheel import process
from opwheel.build.builders.cibuildwheel_settings import build_identifier, write_config
from opwheel.build.builders.container_engine import Container
from opwheel.build.job import CONTAINER_PROJECT, Job, StepFailed
from opwheel.cache import key_of, remove_tree
from opwheel.cache.uv import uv_program, uv_settings
from opwheel.portable.environment import named_variables
from opwheel.repair.linux import container_repair_command

_CA_BUNDLE = "/cibuildwheel-ca-bundle.pem"  # where it copies the host's certificates
# These tell Docker or Podman where its daemon, storage and logins are. None of them enters the container.
_ENGINE_VARIABLES = """
    DOCKER_* CONTAINER_* CONTAINERS_* PODMAN_* STORAGE_* REGISTRY_AUTH_FILE DBUS_SESSION_BUS_ADDRESS SSH_AUTH_SOCK
"""
_NETWORK_VARIABLES = "HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy UV_INDEX UV_EXTRA_INDEX_URL"
_CMAKE_BUILD_FOLDER = "/tmp/opwheel-cmake"


def build_with_cibuildwheel(job: Job) -> Path:
    """Returns the wheel, which is already repaired if it was built in a container."""
    recipe, context, out = job.recipe, job.context, job.folder / "built"
    environment = recipe.shell | uv_settings(context.store)
    settings = _settings(job, environment)
    if recipe.container:
        environment = named_variables(_ENGINE_VARIABLES.split()) | environment
        settings |= _container_settings(job, recipe.container)
    else:
        environment["PATH"] = os.pathsep.join([str(uv_program().parent), environment["PATH"]])
    for name, value in settings.items():
        environment.pop(f"CIBW_{name}_{recipe.build.platform.system.upper()}", None)
        environment[f"CIBW_{name}"] = value
    config = write_config(recipe.settings.table, job.folder)
    # -P: the staged sources must not shadow cibuildwheel's own imports.
    command = [sys.executable, "-P", "-m", "cibuildwheel", "--only", build_identifier(recipe.build.target)]
    command += ["--output-dir", str(out), "--config-file", str(config), recipe.sources.package.as_posix()]
    finished = process.run(command, env=environment, cwd=job.staged, log=context.log, timeout=context.seconds_left)
    if not finished.ok:
        raise StepFailed("cibuildwheel", finished)
    return next(out.glob("*.whl"))


def container_label(folder: Path) -> str:
    return f"opwheel.job={key_of(folder)}"


def _settings(job: Job, environment: dict[str, str]) -> dict[str, str]:
    """Returns cibuildwheel's options, and adds the variables that they refer to to `environment`."""
    user = job.recipe.settings
    carried: list[str] = []

    def assign(name: str, value: str, suffix: str = "") -> str:
        # Values travel in variables of their own, which spares them cibuildwheel's shell parser.
        carried.append(f"OPWHEEL_VALUE_{len(carried)}")
        environment[carried[-1]] = value
        return f'{name}="${{{carried[-1]}}}{suffix}"'

    if job.recipe.container:
        frontend, separator = "build", ":"
        defaults = job.defaults | {"SSL_CERT_FILE": _CA_BUNDLE, "PIP_CERT": _CA_BUNDLE}
    else:
        frontend, separator, defaults = "build[uv]", os.pathsep, job.defaults
    assignments = [assign(name, value) for name, value in defaults.items() if name not in user.assigned]
    assignments.append(user.environment)
    assignments += [assign(name, separator.join(paths), f"{separator}${name}") for name, paths in job.prefixes.items()]
    if job.end_of_path:
        assignments.append(assign("OPWHEEL_END_OF_PATH", job.end_of_path))
        assignments.append(f'PATH="${{PATH}}{separator}${{OPWHEEL_END_OF_PATH}}"')
    assignments += [assign(name, value) for name, value in job.variables.items()]

    before_all = user.before_all
    if job.recipe.container and job.recipe.build.system_packages:
        before_all = _chain(job.wrapper_command("system"), _subshell(before_all))
    if sys.platform == "win32":
        before_build = _chain(user.before_build, f'python "{job.program}" prepare')
    else:
        before_build = _chain(_subshell(user.before_build), shlex.join(["python", job.program, "prepare"]))
    return {
        "ENVIRONMENT": " ".join(filter(None, assignments)),
        "ENVIRONMENT_PASS": " ".join([*job.recipe.passed, *_NETWORK_VARIABLES.split(), *carried]),
        "BEFORE_ALL": before_all,
        "BEFORE_BUILD": _chain(before_build, *job.before_build),
        "CONFIG_SETTINGS": shlex.join(job.config_settings),
        "BUILD_FRONTEND": f"{frontend}; args: --no-isolation --skip-dependency-check",
        "REPAIR_WHEEL_COMMAND": "",
        "PROJECT_REQUIRES_PYTHON": ">=3",  # the plan has seen to that, and reading it fails on a Latin-1 setup.py
        "TEST_COMMAND": "",
        "AUDIT_COMMAND": "",
    }


def _chain(*commands: str) -> str:
    return " && ".join(filter(None, commands))


def _subshell(users_command: str) -> str:
    """Puts a command on lines of its own, since it may change folder or end in a comment."""
    return users_command and f"(\n{users_command}\n)"


def _container_settings(job: Job, container: Container) -> dict[str, str]:
    user = job.recipe.settings
    # SELinux would otherwise deny the mounts.
    arguments = [*user.create_args, f"--label={container_label(job.folder)}", "--security-opt=label=disable"]
    for path, (target, writable) in job.mounts.items():
        arguments.append(f"--volume={path}:{target}:{'rw' if writable else 'ro'}")
    # Always in quotes: the option's parser splits at a bare colon.
    quoted = " ".join("'" + argument.replace("'", "'\"'\"'") + "'" for argument in arguments)
    repair = list(job.after_build)
    if job.recipe.strips:
        repair.append(job.wrapper_command("strip") + " {wheel}")
    repair.append(container_repair_command(job.dependencies.providers, job.library_paths, job.program))
    return {
        "CONTAINER_ENGINE": f"{container.engine}; create_args: {quoted}; disable_host_mount: {user.disable_host_mount}",
        f"MANYLINUX_{job.recipe.build.platform.arch.upper()}_IMAGE": container.image,
        "DEPENDENCY_VERSIONS": "latest",  # its pins are for the test step alone here, and copying them takes time
        "REPAIR_WHEEL_COMMAND": "" if job.has_empty_objects else _chain(*repair),
    }


@contextmanager
def container_caches(job: Job) -> Iterator[None]:
    """Keeps the framework's bytecode and CMake's compiler detection from one container to the next."""
    recipe, cache = job.recipe, job.context.store.cache
    with ExitStack() as held:
        if recipe.container and recipe.imports_framework:
            # The framework's folder is read-only, and compiling its Python takes longer than importing it.
            key = key_of(recipe.build.id, recipe.framework_identity, recipe.container.image_id)
            folder = held.enter_context(cache.mutable_folder("bytecode", key))
            remove_tree(folder / CONTAINER_PROJECT.name)
            job.defaults["PYTHONPYCACHEPREFIX"] = str(job.share(folder, "bytecode", writable=True))
        if recipe.container and recipe.uses_scikit_build_core and not recipe.chooses_build_folder:
            # Identifying nvcc takes CMake as long as compiling a small kernel.
            folder = held.enter_context(cache.mutable_folder("cmake", recipe.setup_digest))
            kept = str(job.share(folder, "cmake", writable=True))
            job.defaults["SKBUILD_BUILD_DIR"] = _CMAKE_BUILD_FOLDER
            job.before_build.append(job.wrapper_command("cmake", kept, _CMAKE_BUILD_FOLDER))
            job.after_build.append(job.wrapper_command("cmake", _CMAKE_BUILD_FOLDER, kept))
        yield
