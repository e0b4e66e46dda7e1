"""Doctor beside a real torch 2.14.1, with the real `dlopen` as the witness."""

import json
import subprocess

import pytest

from kit.cli import opwheel

DLOPEN = "import ctypes, os, sys, torch; ctypes.CDLL(os.path.join(torch.__path__[0], '..', sys.argv[1]), os.RTLD_NOW)"


def examined(python, package):
    report = json.loads(opwheel("doctor", package, "--env", python, "--json", expect=1).stdout)
    assert report["framework"] == {"name": "torch", "version": "2.14.1", "cuda": "13.0"} and not report["links"]
    return report


def error_of_opening(python, path):
    return subprocess.run([python, "-c", DLOPEN, path], capture_output=True, text=True).stderr.splitlines()[-1]


def test_doctor_names_a_framework_that_the_package_excludes(python):
    report = examined(python, "torchvision")
    assert [each["code"] for each in report["findings"] if each["severity"] == "error"] == ["wrong-framework"]
    assert report["fixes"][-1].endswith('"torch==2.13.0"')
    assert "c10_cuda_check_implementation" in error_of_opening(python, "torchvision/_C.so")


@pytest.mark.slow
def test_doctor_names_the_library_of_a_package_that_admits_the_framework(python):
    report = examined(python, "xformers")
    assert (report["cause"]["code"], report["cause"]["evidence"]) == ("missing-library", ["libcudart.so.12"])
    assert report["fixes"][-1].endswith('"torch==2.10.0"')
    assert "libcudart.so.12" in error_of_opening(python, report["cause"]["file"])


def test_doctor_finds_nothing_wrong_with_a_package_that_loads(python):
    assert "`import torch, torchaudio` works" in opwheel("doctor", "torchaudio", "--env", python).stdout
