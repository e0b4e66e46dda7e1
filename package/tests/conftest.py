"""Tests of the installed linscan. A wheel holds one binding, so OPWHEEL_FRAMEWORK selects the file that tests it."""

import os

import pytest

FRAMEWORK = os.environ.get("OPWHEEL_FRAMEWORK", "torch")


def pytest_ignore_collect(collection_path):
    return (collection_path.match("test_*.py") and collection_path.name != f"test_{FRAMEWORK}.py") or None


@pytest.fixture(params=[(7, 3), (2, 5, 131), (2, 3, 4, 5), (2, 1, 3), (2, 0, 3), (0, 4, 3), (2, 4, 0)], ids=str)
def shape(request):
    return request.param


@pytest.fixture(
    params=[
        ((3,), (3,), (3,), r"shape \(\.\.\., steps, width\)"),
        ((2, 4, 3), (2, 5, 3), (2, 3), "same shape"),
        ((2, 4, 3), (4, 3), (2, 3), "same shape"),
        ((2, 4, 3), (2, 4, 3), (3,), "h0 must"),
        ((2, 4, 3), (2, 4, 3), (1, 3), "h0 must"),
        ((2, 4, 3), (2, 4, 3), (2, 4), "h0 must"),
    ],
    ids=lambda case: str(case[:3]),
)
def wrong_shapes(request):
    """The shapes of a, b and h0, and the error that they must give."""
    return request.param
