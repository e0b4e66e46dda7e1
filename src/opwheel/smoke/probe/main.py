"""The probe's command line: it runs the checks in order, and writes the report."""

from __future__ import annotations

import argparse
import json
import signal
import tempfile
from pathlib import Path
from typing import Any

from opwheel.smoke import probe
from opwheel.smoke.probe.errors import CannotCheck, ProbeError
from opwheel.smoke.probe.script_checks import check_encoding, check_script
from opwheel.smoke.probe.session import AWKWARD_NAME, Session
from opwheel.smoke.probe.wheel_checks import NOTHING_FOR_A_GPU, check_gpu, check_imports, check_libraries


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=probe.__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("wheel", type=Path)
    add("--script", type=Path, help="a script that calls the op")
    add("--gpu", action="store_true", help="have the script run on the GPU")
    add("--framework", help="for a wheel that has no build record")
    add("--variant", help="of a merged wheel, in place of the one that an import takes here; it must fit too")
    add("--import", dest="modules", action="append", help="a module to import, in place of the wheel's packages")
    add("--gpu-import", action="append", default=[], help="a module to import only with --gpu")
    add("--optional", action="append", default=[], help="a glob of binaries that may fail to load")
    add("--system-library", action="append", default=[], help="a glob of libraries that users install themselves")
    add("--environment-pass", action="append", default=[], help="a glob of more variables to take from the shell")
    add("--timeout", type=float, default=600, help="seconds for each step")
    add("--installed", action="store_true", help="the wheel is already installed here")
    add("--driver-stub", help="a library to load in place of a missing driver")
    add("--report", type=Path, help="write the report here instead")
    # opwheel's own: that the environment may be changed, where to keep bytecode, what to hide, what only the script
    # may import, and one half of the checks.
    add("--disposable", action="store_true", help=argparse.SUPPRESS)
    add("--bytecode", help=argparse.SUPPRESS)
    add("--hide", action="append", default=[], help=argparse.SUPPRESS)
    add("--undeclared", action="append", default=[], help=argparse.SUPPRESS)
    add("--half", choices=["load", "script"], help=argparse.SUPPRESS)
    return parser.parse_args()


def run_checks(options: argparse.Namespace, home: Path, report: dict[str, Any]) -> None:
    if options.gpu and not options.script and not options.gpu_import:
        raise CannotCheck(NOTHING_FOR_A_GPU)
    if options.script:
        check_encoding(options.script)
    session = Session(options, home, report)
    if options.gpu:
        check_gpu(session)
    if options.half != "script":
        check_libraries(session)
        check_imports(session)
    if options.script and options.half != "load":
        check_script(session)


def main() -> int:
    options = parse_options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the step's processes are ended first
    report: dict[str, Any] = {"format": 1, "status": "ok", "problem": None}
    exit_code = 0
    try:
        with tempfile.TemporaryDirectory() as temporary:
            run_checks(options, Path(temporary, AWKWARD_NAME).resolve(), report)
    except ProbeError as error:
        report.update(status=error.status, problem=str(error), detail=error.detail or None)
        exit_code = error.exit_code
    except KeyboardInterrupt:
        return 130
    if options.report:
        options.report.write_text(json.dumps(report), encoding="ascii")
    else:
        print(json.dumps(report, indent=1))
    return exit_code
