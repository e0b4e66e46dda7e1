"""The front page in a real browser."""

import pytest

from kit.sites import built, release_to, serving
from opwheel.formats import Coordinates, MissingCell
from opwheel.model.evidence import GpuRun

MARKUP = '</script><img src=x onerror="document.title=1">"&'
BOTH = {"os": "linux-x86_64", "pythons": ["3.11", "3.12"]}


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    site = tmp_path_factory.mktemp("web") / "my$op"
    release_to(site, "1.0", ("torch", ["2.9.1"], "12.8", {"os": "linux-x86_64", "pythons": ["3.10"]}))
    gpu = GpuRun(name=MARKUP, capability="7.5", driver="580.65", framework_version="2.14.1")
    lacking = built(site.parent, "1.1", "jax", ["0.8.3"], "cpu", os="linux-x86_64")[0]
    release_to(
        site,
        "1.1",
        ("torch", ["2.13.0", "2.14.1"], "13.0", BOTH | {"proof": "gpu", "gpu": gpu}),
        ("torch", ["2.13.0", "2.14.1"], "cpu", BOTH),
        ("torch", ["2.14.1"], "cpu", BOTH | {"os": "macos-arm64"}),
        ("tensorflow", ["2.21.0"], "cpu", BOTH | {"framework_distribution": "tensorflow-cpu"}),
        missing=(MissingCell(**lacking.to_dict(Coordinates.field_names()), reason=MARKUP),),
        tag=MARKUP,
    )
    with serving(site.parent) as (root, _):
        yield f"{root}/my$op/"


def picked(page):
    return " ".join(each.input_value() for each in page.locator("#axes input:checked").all())


def pick(page, *labels):
    for label in labels:
        page.get_by_role("radio", name=label, exact=True).check()


def open_as(browser, system, **options):
    return browser.new_page(user_agent=f"Mozilla/5.0 ({system})", **options)


@pytest.mark.parametrize(
    ("system", "expected"),
    [
        ("X11; Linux x86_64", "linux-x86_64 3.12 torch 2.14 13.0 torch"),
        ("Macintosh; Intel Mac OS X 10_15_7", "macos-arm64 3.12 torch 2.14 cpu torch"),
        ("Windows NT 10.0", "linux-x86_64 3.12 torch 2.14 13.0 torch"),
    ],
)
def test_it_opens_on_the_visitors_system_and_the_newest_of_the_rest(browser, address, system, expected):
    with open_as(browser, system) as page:
        page.goto(address)
        assert picked(page) == expected


def test_picking_gives_the_command_and_copy_copies_it(page, address):
    page.goto(address + "#os=linux-x86_64")
    pick(page, "2.13", "CPU only", "3.11")
    index = address.replace("$", "%24") + "torch2.13-cpu/"
    command = f'pip install "myop==1.1+torch2.13.stable.cpu" "torch==2.13.*" --extra-index-url "{index}"'
    assert page.inner_text("#command") == command
    page.click("#copy")
    page.get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == command
    assert page.request.get(page.locator("#wheel").evaluate("link => link.href")).body().startswith(b"PK")
    page.reload()
    assert page.inner_text("#command") == command


def test_a_choice_with_no_wheel_moves_the_others(page, address):
    page.goto(address + "#os=linux-x86_64")
    pick(page, "macOS Arm64")
    assert picked(page) == "macos-arm64 3.12 torch 2.14 cpu torch"
    assert page.locator("#axis-cuda .elsewhere").all_inner_texts() == ["CUDA 12.8", "CUDA 13.0"]
    pick(page, "2.9")
    assert picked(page) == "linux-x86_64 3.10 torch 2.9 12.8 torch"
    assert "The kernels have not been run." in page.inner_text("#notes")
    assert "This is version 1.0: 1.1 has no wheel for this environment." in page.inner_text("#notes")


def test_tensorflow_asks_which_flavour(page, address):
    page.goto(address)
    assert page.is_hidden("#axis-flavour")
    pick(page, "TensorFlow")
    assert '"tensorflow==2.21.*"' in page.inner_text("#command")
    pick(page, "tensorflow-cpu")
    assert '"tensorflow-cpu==2.21.*"' in page.inner_text("#command")


def test_the_keyboard_and_the_grid_both_pick(page, address):
    page.goto(address + "#os=linux-x86_64&cuda=nonsense")
    page.focus("#axis-cuda input[value='13.0']")
    page.keyboard.press("ArrowRight")
    assert picked(page).endswith("2.14 cpu torch")
    page.click("a.mark[title^='linux-x86_64-py3.11-torch2.13-cu130']")
    page.wait_for_function("document.getElementById('command').textContent.includes('torch2.13-cu130')")
    assert picked(page) == "linux-x86_64 3.11 torch 2.13 13.0 torch"


def test_users_text_stays_text(page, address):
    page.goto(address + "#os=linux-x86_64")
    assert MARKUP in page.inner_text("#proof-text") and MARKUP in page.text_content("details")
    assert page.locator("img").count() == 0 and page.title() == "Install myop"
    page.click("a.release")
    assert MARKUP in page.inner_text("header") and page.locator("img").count() == 0


def test_it_fits_a_phone(page, address):
    page.set_viewport_size({"width": 360, "height": 700})
    for path in ("", "releases/myop-1.1.html"):
        page.goto(address + path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_without_scripts_the_grid_and_the_indexes_remain(browser, address):
    with open_as(browser, "X11", java_script_enabled=False) as page:
        page.goto(address)
        assert page.is_hidden("#picker") and page.locator(".grid .gpu").count() == 4
        page.get_by_role("link", name="torch2.9-cu128").click()
        assert page.inner_text("body").strip() == "myop"
