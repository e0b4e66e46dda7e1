from types import SimpleNamespace

import pytest

from opwheel.matrix import Selector, fill, name_values

CELL = SimpleNamespace(
    id="linux-aarch64-py3.13t-torch2.14-cu128",
    os="linux-aarch64",
    python="3.13t",
    framework="torch",
    framework_version="2.14.1",
    cuda="12.8",
)


@pytest.mark.parametrize(
    ("key", "matching", "others"),
    [
        ("id", ["*", "linux-*-cu128"], ["linux", "*-cpu"]),
        ("os", ["Linux", "linux-*", "ubuntu-24.04-arm", "windows, linux"], ["ubuntu-24.04", "linux-x86_64", "win*"]),
        ("python", ["3.13t", "cp313t", ">=3.13", "<=3.13", "*t"], ["3.13", ">3.13", "<3.13", "!=3.13"]),
        ("framework", ["PyTorch", "t*"], ["tf"]),
        ("framework_version", ["2.14", "2.14.1", "<=2.14", "==2.14", "2.*"], ["2.1", "2.14.0", ">2.14", "!=2.14"]),
        ("cuda", ["12", "cu12", "cu128", "12.8.1", "cu*", "<=12", "==12", "<13"], ["cpu", "13", ">12", "12.6"]),
    ],
)
def test_a_key(key, matching, others):
    assert [each for each in matching + others if Selector.model_validate({key: each}).matches(CELL)] == matching


def test_every_key_must_match():
    assert not Selector.model_validate({"os": "linux", "cuda": "cpu"}).matches(CELL)


@pytest.mark.parametrize("pattern", ["<13", "!=12.8", "cu*"])
def test_no_range_or_cuda_glob_matches_cpu(pattern):
    assert not Selector.model_validate({"cuda": pattern}).matches(SimpleNamespace(**vars(CELL) | {"cuda": "cpu"}))


def test_placeholders_are_filled_and_shell_variables_are_not():
    values = name_values("torch", "2.14.1", "13.0")
    assert fill("pt{framework_digits}{cuda_tag} {cuda_major} ${cuda}", values) == "pt214cu130 13 ${cuda}"
