"""The checks that need no script: the GPU fits, every library loads, and every module imports."""

from __future__ import annotations

from pathlib import Path

from opwheel.portable.modules import modules_to_import
from opwheel.portable.optional import Traits, matches_glob, unused_alternatives
from opwheel.smoke.probe import host_libraries
from opwheel.smoke.probe.environment import installed_cuda_majors
from opwheel.smoke.probe.errors import CannotCheck, WheelFault
from opwheel.smoke.probe.session import Session
from opwheel.smoke.probe.worker.gpu import DRIVER, framework_sees_gpu, refuse_other_gpu
from opwheel.smoke.probe.worker.load import import_module, load_each_library

NOTHING_FOR_A_GPU = "only a smoke script can run the kernels, and there is none"


def check_gpu(session: Session) -> None:
    gpu, record = session.report["gpu"], session.wheel.record
    if record:
        refuse_other_gpu(gpu, record["gpu_archs"], record.get("toolkit"))
    if not session.require(framework_sees_gpu, "looking for a GPU").value:
        raise CannotCheck(f"{session.options.framework} cannot use the {gpu['name']}, whose driver is {gpu['driver']}")


def check_libraries(session: Session) -> None:
    version, results = session.require(load_each_library, f"importing {session.options.framework}").value
    session.report["framework_version"] = version or None
    if not results:
        raise WheelFault("the wheel has no library to load")
    errors = {name: error for name, (error, _) in results.items()}
    session.report["loaded"] = [name for name, error in errors.items() if not error]
    unused = find_unused(session, errors, version)
    for name, (error, host_cuda) in results.items():
        if name in unused or any(matches_glob(name, glob) for glob in session.options.optional):
            continue
        if DRIVER in error:
            session.report["needs_driver"] = True
            raise CannotCheck(f"{name} needs NVIDIA's driver, which this machine lacks")
        if error:
            raise WheelFault(f"{name} does not load: {error}")
        if host_cuda:
            raise WheelFault(f"{name} {host_libraries.describe(host_cuda)}")


def find_unused(session: Session, errors: dict[str, str], framework_version: str) -> set[str]:
    """Return the libraries that fail only because they are meant for another framework or CUDA."""
    # One that lacks only the driver would load for its users, so nothing stands in for it.
    loads = {name: not error or DRIVER in error for name, error in errors.items()}
    if all(loads.values()):
        return set()
    traits = {}
    for name, error in errors.items():
        without_name = error.replace(name, "").replace(Path(name).name, "")
        traits[name] = Traits(session.wheel.linked_cuda_major(name), without_name)
    return unused_alternatives(loads, framework_version, installed_cuda_majors, traits)


def check_imports(session: Session) -> None:
    options, wheel, report = session.options, session.wheel, session.report
    extensions = wheel.top_level_extensions()
    modules = options.modules or modules_to_import(wheel.files, wheel.name) or extensions
    if options.gpu:
        modules = [*modules, *options.gpu_import]
    report["imported"] = []
    for module in dict.fromkeys(modules):
        if not module or module in report["deferred"]:  # `--import=` means that there is none
            continue
        what = f"`import {module}`"
        # With no Python code of its own, an extension counts on the user to import the framework first.
        step = session.run_as_user(session.task(import_module, module, module in extensions), what)
        if not step.failure:
            report["imported"].append(module)
        elif session.may_lack_gpu and step.lacks_gpu:
            report["deferred"].append(module)
        else:
            hint = session.hint(step, is_import=True) or import_order_hint(session, module)
            raise WheelFault(f"{what} {step.failure}{hint}", step.detail)


def import_order_hint(session: Session, module: str) -> str:
    framework = session.options.framework
    if framework == "none" or session.run(import_module, module, True).failure:
        return ""
    return f"; it works after `import {framework}`, so the package must import that first"
