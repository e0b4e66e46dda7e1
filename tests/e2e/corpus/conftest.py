import json
from pathlib import Path

import pytest

from opwheel.store import Store

PAIRS = json.loads(Path(__file__).with_name("corpus.json").read_text(encoding="utf-8"))


def pytest_generate_tests(metafunc):
    if "pair" in metafunc.fixturenames:
        metafunc.parametrize("pair", PAIRS, ids=[pair["id"] for pair in PAIRS])


@pytest.fixture(scope="session")
def download():
    """The op wheel of the pair with this id, checked against the corpus's hash."""
    store = Store()

    def fetch(pair_id):
        (pair,) = [pair for pair in PAIRS if pair["id"] == pair_id]
        (wheel,) = [wheel for wheel in store.wheels(pair["project"]) if wheel.filename == pair["wheel"]]
        assert wheel.sha256 == pair["sha256"]
        return store.fetch(wheel)

    return fetch
