"""The front page in a real browser."""

import hashlib
import json
from urllib.parse import urlencode

import pytest
from axe_playwright_python.sync_playwright import Axe

from kit.front_page import FrontPage
from kit.sites import built, release_to, serving
from opwheel.formats import Coordinates, MissingCell
from opwheel.model.evidence import GpuRun

MARKUP = '</script><img src=x onerror="document.title=1">"&'
PAGES = ("", "releases/myop-1.1.html", "torch2.14-cpu/", "torch2.14-cpu/myop/", "torch2.14-cpu.html")
OTHER_AXES = ("release", "python", "version", "cuda", "flavour")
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
        ("jax", ["0.9.2"], "13.0", BOTH),
        missing=(MissingCell(**lacking.to_dict(Coordinates.field_names()), reason=MARKUP),),
        tag=MARKUP,
    )
    release_to(site, "2.0rc1", ("torch", ["2.14.1"], "13.2", BOTH))
    with serving(site.parent) as (root, _):
        yield f"{root}/my$op/"


def picked(page):
    return " ".join(each.input_value() for each in page.locator("#axes input:checked:not([name=release])").all())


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


@pytest.mark.parametrize("by", ["click", "link", "keys"])
def test_a_choice_with_no_wheel_keeps_the_answers_and_offers_the_nearest(page, address, by):
    page.goto(address + f"#os=linux-x86_64&python=3.10&version=2.9&cuda={'13.0' if by == 'link' else '12.8'}")
    if by == "click":
        pick(page, "CUDA 13.0")
    elif by == "keys":
        page.press("#axis-cuda input:checked", "ArrowRight")
    assert picked(page) == "linux-x86_64 3.10 torch 2.9 13.0 torch"
    assert page.is_hidden("#command") and "There is no wheel" in page.inner_text("#no-wheel")
    page.get_by_role("link", name="CUDA 12.8 instead of CUDA 13.0").click()
    assert "torch2.9-cu128" in page.inner_text("#command")
    assert "The kernels have not been run." in page.inner_text("#notes")
    assert "This is version 1.0: 1.1 has no wheel for this environment." in page.inner_text("#notes")


def test_a_link_to_what_the_site_never_had_is_not_answered_with_something_else(page, address):
    page.goto(address + "#os=linux-x86_64&version=2.99&cuda=13.0")
    assert picked(page) == "linux-x86_64 3.12 torch 2.99 13.0 torch"
    assert page.is_visible("#unknown") and page.is_hidden("#unserved")
    assert page.locator("#nearest a").all_inner_texts() == ["PyTorch 2.14 instead of 2.99"]


@pytest.mark.parametrize(("version", "notice"), [("2.10", "#unserved"), ("2.21", "#unknown")])
def test_it_says_that_there_is_no_wheel_only_for_a_version_that_it_has_asked_about(page, address, version, notice):
    page.goto(f"{address}#framework=torch&version={version}")
    assert page.is_visible(notice)


def test_the_address_holds_the_whole_choice_and_back_undoes_one_step(page, address):
    def state():
        return picked(page), page.input_value("#tools input:checked"), page.inner_text("#command"), page.url

    page.goto(address)
    assert page.url.endswith(
        "#release=latest&os=linux-x86_64&python=3.12&framework=torch&version=2.14&cuda=13.0&flavour=torch&tool=pip"
    )
    states = [state()]
    for step in (
        lambda: pick(page, "uv"),
        lambda: pick(page, "2.13"),
        lambda: page.click("a.mark[title*='3.11-torch2.14-cpu']"),
    ):
        step()
        states.append(state())
    assert len(set(states)) == 4 and states[-1][2].startswith("uv pip install")
    for earlier in reversed(states[:-1]):
        page.go_back()
        page.wait_for_function("text => document.getElementById('command').innerText === text", arg=earlier[2])
        assert state() == earlier
    page.goto("about:blank")
    page.goto(states[2][3])
    assert state() == states[2]


def test_the_hash_and_the_query_are_beside_the_command_and_copy(page, address):
    page.goto(address)
    wheel = page.request.get(page.locator("#wheel").evaluate("link => link.href")).body()
    for label, start in [
        ("sha256", hashlib.sha256(wheel).hexdigest()),
        ("Your versions", 'python -c "import sys; '),
    ]:
        page.locator("#picker").get_by_role("button", name=f"Copy {label}").click()
        page.get_by_role("button", name=f"Copied {label}").wait_for()
        assert page.evaluate("navigator.clipboard.readText()").startswith(start)
    pick(page, "uv project")
    assert "in your project's folder" in page.inner_text("#picker")


def test_a_pre_release_is_labelled_and_can_be_had_where_a_release_serves_too(page, address):
    page.goto(address)
    assert page.is_hidden("#prerelease") and page.locator("#releases li:has(.badge) a").inner_text() == "2.0rc1"
    page.goto(address + "#cuda=13.2")
    page.wait_for_url("**/#release=latest*cuda=13.2*")
    assert "myop==1.1+" in page.inner_text("#command")
    pick(page, "Pre-release")
    assert page.inner_text("#prerelease") == "pre-release This is version 2.0rc1."
    page.goto(address + "releases/myop-2.0rc1.html")
    assert "pre-release" in page.inner_text("h1")
    page.get_by_role("link", name="front page").click()
    assert "myop==2.0rc1+" in page.inner_text("#command")


def test_a_pre_releases_page_leads_to_a_command_also_where_there_is_no_such_row(page, tmp_path):
    for version in ("1.0rc1", "1.0"):
        release_to(tmp_path / "site", version, ("torch", ["2.14.1"], "cpu"))
        page.goto((tmp_path / "site/releases/myop-1.0rc1.html").as_uri())
        page.get_by_role("link", name="front page").click()
        assert f"myop=={version}+" in page.inner_text("#command") and page.is_hidden("#axis-release")


def test_a_link_to_a_version_that_was_not_checked_gets_the_clients_wheel(page, address):
    page.goto(address + "#os=linux-x86_64&version=2.15&cuda=13.1")
    assert picked(page) == "linux-x86_64 3.12 torch 2.15 13.1 torch"
    assert '"myop==1.1+torch2.13.stable.cu130" "torch==2.15.*"' in page.inner_text("#command")
    assert "checked only with PyTorch 2.13 and 2.14, and with CUDA 13.0" in page.inner_text("#proof-text")


def test_the_script_finds_each_answer_where_it_was_written(page, tmp_path):
    builds = [("torch", ["2.14.1", "2.15.0"], "13.0"), ("torch", ["2.14.1"], "cpu"), ("jax", ["0.9.2"], "12.9")]
    release_to(tmp_path / "site", "1.0", *builds)
    page.goto((tmp_path / "site/index.html").as_uri())
    written = {",".join(choice): answer for choice, answer in FrontPage(tmp_path / "site").answers.items()}
    assert json.loads(page.evaluate("JSON.stringify(Object.fromEntries(answers))")) == written


def test_a_package_without_a_framework_is_not_asked_for_one(page, tmp_path):
    release_to(tmp_path / "site", "1.0", ("none", ["0"], "cpu"), ("none", ["0"], "13.0"))
    page.goto((tmp_path / "site/index.html").as_uri())
    pick(page, "CPU only")
    page.reload()
    assert page.locator(".axis:visible .heading").all_inner_texts() == ["System", "Python", "Built for"]
    assert page.inner_text("#command").startswith('pip install "myop==1.0+none0.0.cpu" --extra-index-url')
    assert page.inner_text("#query") == """python -c "import sys; print('Python', sys.version)\""""


def buttons(page, axis):
    return page.locator(f"#axis-{axis} label:visible").all_inner_texts()


def test_macos_has_no_cuda_and_dashes_are_explained(page, address):
    page.goto(address + "#os=linux-x86_64&cuda=13.0")
    pick(page, "macOS Arm64")
    assert buttons(page, "cuda") == ["CPU only"] and "macOS has no CUDA." in page.inner_text("#axis-cuda")
    assert "torch2.14-cpu" in page.inner_text("#command")
    assert page.locator(".elsewhere").count() and page.is_visible("#dashes")


def test_a_framework_that_the_system_lacks_is_shown_with_its_own_versions(page, address):
    page.goto(address + "#os=macos-arm64")
    pick(page, "JAX")
    assert picked(page) == "macos-arm64 3.12 jax 0.9 cpu jaxlib" and buttons(page, "version") == ["0.9"]
    assert page.is_visible("#unserved")
    page.locator("#nearest a").first.click()
    assert "jax0.9-cu130" in page.inner_text("#command")


def test_no_click_leaves_an_answer_that_its_row_does_not_offer(page, address):
    page.goto(address)
    stale = page.evaluate("""() => {
        const stale = [];
        for (let step = 0, seed = 1; step < 150; step++) {
            const inputs = [...document.querySelectorAll("#axes input")].filter((each) => each.offsetParent);
            inputs[(seed = (seed * 48271) % 2147483647) % inputs.length].click();
            const rows = data.axes.filter((axis) => axis.name !== "flavour");
            const isOffered = rows.every((axis) => rowOf(axis, chosen).values.includes(chosen[axis.name]));
            const hasWay = document.querySelector("#command span, #no-wheel:not([hidden]) #nearest a");
            if (!isOffered || !hasWay || !chosen.flavour.startsWith(chosen.framework)) stale.push(keyOf(chosen));
        }
        return stale;
    }""")
    assert stale == []


@pytest.mark.parametrize(
    "name",
    ["framework", "os", *(pytest.param(name, marks=pytest.mark.slow) for name in OTHER_AXES)],
)
def test_a_word_of_javascript_in_the_address_is_unknown_like_any_other(page, address, name):
    texts = set()
    for word in ("nonesuch", "constructor", "__proto__", "toString", "length", MARKUP):
        page.goto(f"{address}#{urlencode({word: word, 'tool': word, name: word})}")
        page.wait_for_function("word => new URLSearchParams(location.hash).get('tool') !== word", arg=word)
        assert page.is_visible("#unknown") and page.locator("#nearest a").count() and not page.locator("img").count()
        texts.add(page.inner_text("#picker").replace(word, "WORD"))
    assert len(texts) == 1


def test_tensorflow_asks_which_flavour(page, address):
    page.goto(address)
    assert page.is_hidden("#axis-flavour")
    pick(page, "TensorFlow", "CPU only")
    assert '"tensorflow==2.21.*"' in page.inner_text("#command")
    pick(page, "tensorflow-cpu")
    assert '"tensorflow-cpu==2.21.*"' in page.inner_text("#command")


def test_a_grid_is_one_tab_stop_and_the_arrow_keys_pick_in_it(page, address):
    page.goto(address)
    assert page.locator(".grid a").count() > 10 and not page.locator(".grid a:not([tabindex='-1'])").count()
    page.focus(".scroll")
    for key in ("ArrowRight", "ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    assert picked(page) == "linux-x86_64 3.11 torch 2.13 13.0 torch"
    assert page.evaluate("document.activeElement.id") == "copy"


def test_users_text_stays_text(page, address):
    page.goto(address + "#os=linux-x86_64")
    assert MARKUP in page.inner_text("#proof-text") and MARKUP in page.text_content("details")
    assert page.locator("img").count() == 0 and page.title() == "Install myop"
    page.click("a.release")
    assert MARKUP in page.inner_text("header") and page.locator("img").count() == 0


def test_it_fits_a_phone(page, address):
    page.set_viewport_size({"width": 360, "height": 700})
    for path in PAGES:
        page.goto(address + path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.locator("meta[name=viewport]").count() == 1
    page.set_viewport_size({"width": 280, "height": 700})
    page.goto(address)
    label = page.locator(".grid tbody th").first
    before = label.bounding_box()["x"]
    assert page.locator(".scroll").first.evaluate("grid => (grid.scrollLeft = 999, grid.scrollLeft)") > 0
    assert label.bounding_box()["x"] == pytest.approx(before, abs=1)


EVERY_VIEW = (*PAGES, "#version=2.9&cuda=13.0", "#release=pre&tool=pyproject")


@pytest.mark.parametrize(
    ("scheme", "width", "paths"),
    [
        ("light", 360, EVERY_VIEW),
        ("dark", 1200, EVERY_VIEW[-1:]),
        pytest.param("dark", 1200, EVERY_VIEW[:-1], marks=pytest.mark.slow),
    ],
)
def test_axe_finds_nothing(page, address, scheme, width, paths):
    page.emulate_media(color_scheme=scheme)
    page.set_viewport_size({"width": width, "height": 700})
    for path in paths:
        page.goto(address + path)
        assert (found := Axe().run(page)).violations_count == 0, f"{path}\n{found.generate_report()}"


def test_without_scripts_the_grid_and_the_indexes_remain(browser, address):
    with open_as(browser, "X11", java_script_enabled=False) as page:
        page.goto(address)
        assert page.is_hidden("#picker") and page.locator(".grid .gpu").count() == 4
        page.click("#indexes summary")
        page.get_by_role("link", name="torch2.9-cu128").click()
        assert page.inner_text("a") == "myop"


@pytest.mark.parametrize(
    ("site_url", "ending"),
    [
        ("http://wheels.example.org:8080", '/torch2.14-cpu/" --trusted-host "wheels.example.org:8080"'),
        ("http://localhost:8080", '"http://localhost:8080/torch2.14-cpu/"'),
        (
            "http://ops.s3-website.eu-west-3.amazonaws.com",
            '"https://ops.s3.eu-west-3.amazonaws.com/torch2.14-cpu.html"',
        ),
    ],
)
def test_pip_is_given_no_plain_http_that_it_would_ignore(page, tmp_path, site_url, ending):
    release_to(tmp_path / "site", "1.0", ("torch", ["2.14.1"], "cpu"), site_url=site_url)
    page.goto((tmp_path / "site/index.html").as_uri())
    assert page.inner_text("#command").endswith(ending)
