"""Inside a step: imports a module, runs the smoke script, or runs the tests that the script only defines."""

from __future__ import annotations

import ast
import importlib
import importlib.util
import inspect
import runpy
import sys
import unittest
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from opwheel.runtime.probe.binding import import_framework
from opwheel.runtime.probe.steps import Report


def import_package(task: Report) -> Report:
    if task["after_framework"]:
        import_framework(task)
    importlib.import_module(task["module"])
    return {}


def run_script(task: Report) -> Report:
    sys.argv = [task["script"]]
    try:
        runpy.run_path(task["script"], run_name="__main__")
    except SystemExit as stop:
        if stop.code:
            raise
    return {}


def has_idle_tests(script: Path) -> bool:
    """Whether it defines tests that it neither calls nor hands to a test runner."""
    try:
        tree = ast.parse(script.read_bytes())
    except (SyntaxError, ValueError):
        return False  # running it says why
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    called = {ast.unparse(node.func) for node in ast.walk(tree) if isinstance(node, ast.Call)}
    if called & {"pytest.main", "unittest.main"}:
        return False

    def is_test(node: ast.stmt) -> bool:
        if isinstance(node, ast.ClassDef):
            return any(is_test(member) for member in node.body)
        return isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) and node.name.startswith("test")

    return any(is_test(node) and getattr(node, "name", None) not in used for node in tree.body)


def run_tests(task: Report) -> Report:
    """The answer counts the tests that passed; a skipped one is not among them."""
    return run_with_pytest(task["script"]) if importlib.util.find_spec("pytest") else run_plainly(task["script"])


def run_with_pytest(script: str) -> Report:
    reports = []

    class Collector:
        def pytest_runtest_logreport(self, report: Any) -> None:
            reports.append(report)

    # An empty file of settings, or pytest would take those of whatever project lies above the folder.
    Path("pytest.ini").touch()
    pytest = importlib.import_module("pytest")
    code = pytest.main([script, "-q", "-p", "no:cacheprovider", "-c", "pytest.ini"], plugins=[Collector()])
    failed = [report for report in reports if report.failed]
    if failed:
        crash = getattr(failed[0].longrepr, "reprcrash", None)
        why = f": {crash.message.splitlines()[0]}" if crash else ""
        raise SystemExit(f"{failed[0].head_line} failed{why}")
    if code not in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
        raise SystemExit(f"pytest ended with exit code {int(code)}")
    return {"passed": sum(report.passed and report.when == "call" for report in reports)}


def run_plainly(script: str) -> Report:
    sys.path.insert(0, str(Path(script).parent))
    module = importlib.import_module(Path(script).stem)
    suite = unittest.defaultTestLoader.loadTestsFromModule(module)
    for name, test in plain_tests(module):
        parameters = inspect.signature(test).parameters.values()
        if inspect.iscoroutinefunction(test) or any(each.default is each.empty for each in parameters):
            return {"problem": f"its test {name} needs a test runner; add pytest to smoke.requires"}
        suite.addTest(unittest.FunctionTestCase(test))
    result = unittest.TextTestRunner().run(suite)
    if not result.wasSuccessful():
        traces = [trace for _, trace in [*result.errors, *result.failures]]
        raise SystemExit(traces[0].strip().splitlines()[-1] if traces else "a test passed that should fail")
    return {"passed": max(result.testsRun - len(result.skipped), 0)}


def plain_tests(module: Any) -> Iterator[tuple[str, Callable[[], object]]]:
    """Those that pytest would find, and unittest would not."""
    for name, value in vars(module).items():
        if name.startswith("test") and inspect.isfunction(value):
            yield name, value
        elif name.startswith("Test") and inspect.isclass(value) and not issubclass(value, unittest.TestCase):
            yield from ((method, getattr(value(), method)) for method in dir(value) if method.startswith("test"))
