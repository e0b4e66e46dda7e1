"""A build requirement is an input, though no file of the package names its version."""

import pytest


@pytest.fixture(autouse=True)
def generator(bench):
    bench.index.add("generator", "1.0", {"generator.py": ""})


def used(bench):
    return bench.record()["compilation"]["requirements"]["used"]["generator"]


@pytest.mark.parametrize(("requirement", "then"), [("generator", "1.1"), ("generator==1.0", "1.0")])
def test_a_new_release_rebuilds_unless_it_is_pinned(bench, requirement, then):
    bench.write(matrix=f'build: {{requires: ["{requirement}"]}}')
    bench.build("--no-smoke")
    assert used(bench) == "1.0"
    assert "unchanged" in bench.build("--no-smoke").output
    bench.index.add("generator", "1.1", {"generator.py": ""})
    output = bench.build("--no-smoke").output
    assert used(bench) == then
    assert ("building again, with the newer generator==1.1" in output) == (then == "1.1")
