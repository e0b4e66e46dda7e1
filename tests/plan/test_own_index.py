"""Cells whose files are on PyTorch's own index."""

from kit.net.proxy import proxied_index
from kit.planner import ARM, Planner, publish, publish_torch
from opwheel.formats import Plan
from opwheel.model.platform import Python
from opwheel.smoke.environment import clean_environment


def test_cells_resolve_on_the_index_that_uv_names(tmp_path, monkeypatch):
    monkeypatch.delenv("OPWHEEL_TORCH_INDEX", raising=False)
    with Planner(tmp_path) as planner, proxied_index(tmp_path / "proxied", monkeypatch) as own:
        publish_torch(planner.default, own, "2.14.1", "13.0", ["12.6"])
        monkeypatch.setenv("UV_DEFAULT_INDEX", planner.default.url)
        (cell,) = planner(cuda="12.6").cells
    assert cell.resolved and "2.14.1+cu126" in cell.framework_file.filename
    assert cell.framework_index.startswith("https://") and cell.framework_index.endswith("/whl/cu126")


def test_an_arm_build_takes_the_triton_that_only_its_own_index_has(tmp_path):
    """The wheels here are for any machine, so that this one can install them."""
    with Planner(tmp_path) as planner:
        publish(planner.default, "torch", "2.7.1", platforms=(ARM,))
        publish(planner.own, "torch", "2.7.1+cpu", platforms=(ARM,), under="cpu")
        requires = ['triton==3.3.1; platform_system == "Linux"']
        planner.own.add("torch", "2.7.1+cu128", tag="py3-none-any", requires=requires, under="cu128")
        planner.own.add("triton", "3.3.1", tag="py3-none-any", under="cu128")
        frameworks = f"{{torch: {{versions: 2.7, index: '{planner.own.url}'}}}}"
        plan = planner(os="linux-aarch64", cuda="12.8", frameworks=frameworks)
        (cell,) = Plan.parse(plan.to_json(), "plan.json").cells
        files = cell.framework_file, [], tmp_path / "log", cell.companions
        with clean_environment(planner.store(), Python.running(), *files) as environment:
            assert list(environment.python.parents[1].glob("lib/*/site-packages/triton-3.3.1.dist-info"))
