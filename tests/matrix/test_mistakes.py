"""Each mistake gets its file, its line and what to do, and all of them come at once."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kit.cli import opwheel
from opwheel.errors import UsageError
from opwheel.matrix import Matrix, load_matrix

NO_BREAK = "this line has a no-break space, which YAML takes for a letter; type its spaces again"
GOOD = "os: linux\npython: 3.12\nframeworks:\n  torch: 2.14\n"


@pytest.fixture
def complaint(tmp_path):
    def complaint(content):
        (tmp_path / "m.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        with pytest.raises(UsageError) as error:
            load_matrix(tmp_path / "m.yaml")
        return str(error.value).replace(str(tmp_path / "m.yaml"), "m.yaml")

    return complaint


@pytest.mark.parametrize(
    ("added", "expected"),
    [
        ("gpu-archs: 9.0", "5: unknown key 'gpu-archs'; did you mean 'gpu_archs'?"),
        ("build:\n  enviroment: {}", "6: build: unknown key 'enviroment'; did you mean 'environment'?"),
        ("exclude:\n- os: linux\n- pyton: 3.12", "7: exclude: unknown key 'pyton'; did you mean 'python'?"),
        ("  jax: {version: 0.8}", "5: frameworks.jax: unknown key 'version'; did you mean 'versions'?"),
        ("  tensorflwo: 2.21", "5: frameworks.tensorflwo: unknown framework 'tensorflwo'; did you mean 'tensorflow'?"),
        ("  pytorch: 2.13", "3: frameworks: 'torch' and 'pytorch' are the same framework; keep one"),
        ("python: 3.13", "5: the key 'python' is repeated from line 2; merge the two"),
        ("cuda:\n  - cpu\n  - 12", "7: cuda: '12' names no CUDA minor; write one, such as 12.0"),
        ("cuda: {a: b}", "5: cuda: expected one value, but found keys with values"),
        ("cuda: []", "5: cuda: list at least one value"),
        ("gpu_archs: []", "5: gpu_archs: list at least one value"),
        ("gpu_archs: [[7.5, 8.0], [9.0]]", "5: gpu_archs: this has a list inside a list"),
        ("overrides: {match: {cuda: 12}, gpu_archs: [7.5, [8.0]]}", "5: overrides.gpu_archs: this has a list inside"),
        ("build: [a]", "5: build: expected keys with values, but found a list"),
        ("smoke: {timeout: soon}", "5: smoke.timeout: expected a whole number, but found 'soon'"),
        ("python_abi: abi", "5: python_abi: unknown value 'abi'; did you mean 'abi3'?"),
        ("  jax: >=0.8", 'put quotes around a value that starts with >: ">=0.8"'),
        ("ci: {gpu_runners: [gpu--${{ github.run_id }}]}", "put quotes around a value that has braces"),
        ("exclude: [*-cpu]", 'put quotes around a value that starts with *: "*-cpu"'),
        ("exclude:\n- python: !=3.12", 'put quotes around a value that starts with !: "!=3.12"'),
        (
            "build:\n\timage: a",
            "6: this is not valid YAML: found character '\\t' that cannot start any token; indent with",
        ),
        ('  jax: [">=0.8", "<0.10"]', 'two ranges here; write them as one, ">=0.8,<0.10"'),
        ("  jax: 0.8.0+cu12", "names one build; write 0.8.0"),
        ("exclude:\n- os:\n  cuda: cpu", "6: exclude.os: this has no value, so it would match every cell"),
        ("exclude: [{}]", "5: exclude: this matches every cell"),
        ('naming: {local_version: "{cuda_tga}"}', "unknown placeholder 'cuda_tga'; did you mean 'cuda_tag'?"),
        ('naming: {index_path: "../{cuda}"}', "'../{cuda}' is not a path on the site"),
        ('naming: {index_path: "files/{cuda}"}', "the site uses 'files' itself"),
        ("profiles: {release: {}}", "`release` is always every cell"),
        ("```", "5: this is not valid YAML: found character '`' that cannot start any token; remove the ``` lines"),
        ("format: 2", "5: format: "),
    ],
)
def test_a_mistake(complaint, added, expected):
    message = complaint(GOOD + added + "\n")
    assert expected in message and "m.yaml:" in message


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("3.12", "3.1", "m.yaml:2: python: 3.1 is probably 3.10 with its zero lost by another program; write 3.10"),
        ("python", "pythons", "m.yaml:2: unknown key 'pythons'; did you mean 'python'?"),
        ("python: 3.12\n", "", "m.yaml:1: the key 'python' is missing"),
        ("os: ", "os:\xa0", f"m.yaml:1: {NO_BREAK}"),
        ("  torch", "\xa0\xa0torch", f"m.yaml:4: {NO_BREAK}"),
        (GOOD, "# to do\n", "m.yaml:1: the file is empty; it needs at least os and python"),
        ("3.12", "", "m.yaml:2: python: list at least one value"),
    ],
)
def test_one_mistake_gives_one_line(complaint, old, new, expected):
    assert complaint(GOOD.replace(old, new)) == expected


def test_an_intel_mac_is_not_taken_for_an_arm_one(complaint):
    assert "is not a platform that opwheel builds for" in complaint(GOOD.replace("linux", "macos-x86_64"))


def test_all_mistakes_come_at_once_with_exit_code_2(tmp_path):
    (tmp_path / "build_matrix.yaml").write_text(
        "os: linx\npython: 3.12\npython: 3.13\nframeworks: {torch: x}\ncude: 1\n"
    )
    first, *lines = opwheel("plan", cwd=tmp_path, expect=2).stderr.splitlines()
    assert first == "error: build_matrix.yaml has 4 mistakes:"
    assert [line.split(":")[1] for line in lines] == ["1", "3", "4", "5"]


def test_another_encoding_is_named(complaint):
    assert complaint((GOOD + "# größe\n").encode("cp1252")).startswith("m.yaml:5: this is not UTF-8 text")


@pytest.mark.parametrize("form", ["[{0}]", "{{<<: [{0}]}}"])
def test_aliases_that_stand_for_billions_are_refused(complaint, form):
    levels = [f"x-{n}: &a{n} " + form.format(", ".join([f"*a{n - 1}"] * 10)) for n in range(1, 10)]
    assert "stand for over 100,000 values" in complaint("\n".join(["x-0: &a0 {k: v}", *levels]))


WORDS = ["3.12", "linux", "torch", "'>=2'", "'>'", "'*'", "~", "''", "cpu", "-1", "'{x}'", "é", "'===a'", "'<2,'"]
KEYS = st.sampled_from([*Matrix.model_fields, "torch", "versions", "match", "environment", "include", "<<", "id"])
VALUES = st.recursive(
    st.sampled_from(WORDS),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{', '.join(items)}]")
        | st.dictionaries(KEYS, inner, max_size=3).map(lambda d: f"{{{', '.join(f'{k}: {v}' for k, v in d.items())}}}")
    ),
    max_leaves=6,
)


@given(st.dictionaries(KEYS, VALUES, max_size=3))
@settings(max_examples=150, deadline=None, database=None, suppress_health_check=list(HealthCheck))
def test_any_shape_loads_or_is_a_usage_error_with_a_line(tmp_path, keys):
    keys = {"os": "linux", "python": "3.12", "frameworks": "{torch: 2.14}", **keys}
    (tmp_path / "m.yaml").write_text("".join(f"{key}: {value}\n" for key, value in keys.items()), encoding="utf-8")
    try:
        matrix = load_matrix(tmp_path / "m.yaml")
    except UsageError as error:
        assert "m.yaml:" in str(error)
    else:
        assert Matrix.model_validate(matrix.model_dump(mode="json", exclude_defaults=True)) == matrix
