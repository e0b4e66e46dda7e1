from pathlib import PurePosixPath

import pytest

from opwheel.build.inherited import inherited_on_host


@pytest.mark.parametrize(
    ("file", "text", "reads_any"),
    [
        ("setup.py", "import os\nos.environ.get('OTHER')\nos.environ['A'] = '1'\n'B' in os.environ", False),
        ("setup.py", "import os\nenv = os.environ.copy()\nenv['A'] = '1'\nrun(['make'], env=env)", False),
        ("setup.py", "import os\nrun(['make'], env={**os.environ, 'A': '1'})", False),
        ("setup.py", "import os\ndef flag(name): return os.getenv('USE_' + name)", True),
        ("setup.py", "from os import environ as given\n[name for name in given if name.startswith('USE_')]", True),
        ("setup.py", "import os\nenv = dict(os.environ)\nenv[prefix + 'DEBUG']", True),
        ("CMakeLists.txt", "set(A $ENV{OTHER})\nset(B ${${name}})", False),
        ("options.cmake", "set(${name} $ENV{USE_${name}})", True),
        ("Makefile", "FLAGS = $(USE_$(NAME))", True),
        ("build.sh", "echo ${!name}", True),
    ],
)
def test_a_script_that_computes_a_name_may_read_any_variable(monkeypatch, file, text, reads_any):
    monkeypatch.setenv("USE_DEBUG", "1")
    assert ("USE_DEBUG" in inherited_on_host({PurePosixPath(file): text}, "").values) == reads_any


def test_where_a_package_lies_counts_but_is_no_switch(monkeypatch):
    for name in ("NCCL_ROOT", "OTHER_ROOT", "MY_DEBUG"):
        monkeypatch.setenv(name, "1")
    found = inherited_on_host({PurePosixPath("CMakeLists.txt"): "find_package(nccl)"}, "echo $MY_DEBUG")
    assert {"NCCL_ROOT", "OTHER_ROOT", "MY_DEBUG"} & found.values.keys() == {"NCCL_ROOT", "MY_DEBUG"}
    assert {"NCCL_ROOT", "MY_DEBUG"} & found.switches == {"MY_DEBUG"}
