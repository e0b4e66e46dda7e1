import hashlib
import json
from dataclasses import replace
from pathlib import Path
from urllib.parse import urljoin

import jsonschema
import pytest
from bs4 import BeautifulSoup
from pypi_simple import IndexPage, ProjectPage, RepositoryPage

from kit.sites import built, manifest_of, release_to, tasks_for
from opwheel.errors import UsageError, WheelFault
from opwheel.formats import Coordinates, MissingCell
from opwheel.formats.site import StoredRelease
from opwheel.release.destinations.hosted.folder import Folder
from opwheel.release.destinations.hosted.mirror import mirror_tasks
from opwheel.wheel.reference import local_path

STABLE, CPU = ("torch", ["2.13.0", "2.14.1"], "13.0"), ("torch", ["2.14.1"], "cpu")


def listed(site, path):
    page = site / path / "myop/index.html"
    return ProjectPage.from_html("myop", page.read_bytes(), page.as_uri()).packages


def versions(site, path):
    return [file.version for file in listed(site, path)]


def front(site):
    return BeautifulSoup((site / "index.html").read_bytes(), "html.parser")


def hosted(manifest, base="https://example.org/download"):
    urls = {wheel.filename: f"{base}/{manifest.tag}/{wheel.filename.replace('+', '%2B')}" for wheel in manifest.wheels}
    return StoredRelease(manifest=manifest, urls=urls)


def write_site(releases, site, site_url):
    for task in mirror_tasks(Folder(site), "acme/ops", releases, site_url):
        task.do()


def test_each_variant_has_an_index_of_every_wheel_that_serves_it(site):
    release_to(site, "1.9", STABLE, CPU)
    release_to(site, "1.10", ("torch", ["2.14.1"], "13.0"))
    assert versions(site, "torch2.14-cu130") == ["1.10+torch2.14.cu130", "1.9+torch2.13.stable.cu130"]
    assert versions(site, "torch2.13-cu130") == ["1.9+torch2.13.stable.cu130"]
    assert versions(site, "torch2.14-cpu") == ["1.9+torch2.14.cpu"]
    assert IndexPage.from_html((site / "torch2.14-cpu/index.html").read_bytes()).projects == ["myop"]


@pytest.mark.parametrize("path", ["torch2.14-cpu", "whl/torch-2.14.1+cpu"])
def test_links_carry_hashes_requires_python_and_metadata(site, path):
    release_to(site, "1.0", (*CPU, {"index_path": path}))
    (file,) = listed(site, path)
    assert file.requires_python == ">=3.10" and 'python="&gt;=3.10"' in (site / path / "myop/index.html").read_text()
    assert hashlib.sha256(local_path(file.url).read_bytes()).hexdigest() == file.digests["sha256"]
    assert hashlib.sha256(local_path(file.metadata_url).read_bytes()).hexdigest() == file.metadata_digests["sha256"]
    flat = site / f"{path}.html"
    (link,) = RepositoryPage.from_html(flat.read_bytes(), flat.as_uri()).links
    assert link.url == f"{file.url}#sha256={file.digests['sha256']}"


def test_no_link_of_the_site_is_broken(site):
    release_to(site, "1.0", STABLE)
    release_to(site, "1.1", (*CPU, {"index_path": "a/b"}))
    targets = [
        local_path(urljoin(page.as_uri(), tag.get("href") or tag["src"]))
        for page in site.rglob("*.html")
        for tag in BeautifulSoup(page.read_bytes(), "html.parser").select("a[href], link[rel=stylesheet], script[src]")
    ]
    assert len(targets) > 20 and [target for target in targets if not target.exists()] == []


def test_releases_hosted_elsewhere_are_linked_and_not_copied(site, tmp_path):
    manifests = [manifest_of(v, built(tmp_path, v, *CPU)) for v in ("1.0", "2.0rc1", "1.1")] + [manifest_of("3.0")]
    write_site(list(map(hosted, manifests)), site, "https://me:secret@example.org/myop")
    assert listed(site, "torch2.14-cpu")[0].url.startswith("https://example.org/download/v1.1/myop-1.1%2Btorch2.14")
    assert not list(site.rglob("*.whl"))
    assert front(site).h1.text == "myop 1.1"
    assert json.loads(front(site).select_one("#data").text)["site"] == "https://example.org/myop/"


def test_one_version_can_arrive_in_parts_and_again(site):
    lacking = MissingCell(**built(site.parent, "1.0", *CPU)[0].to_dict(Coordinates.field_names()), reason="not built")
    release_to(site, "1.0", STABLE, missing=(lacking,))
    assert "not built" in front(site).select_one("#proof details").text
    release_to(site, "1.0", CPU)
    before = {file: file.read_bytes() for file in site.rglob("*") if file.is_file()}
    release_to(site, "1.0", CPU)
    assert {file: file.read_bytes() for file in site.rglob("*") if file.is_file()} == before
    assert (
        versions(site, "torch2.13-cu130")
        and versions(site, "torch2.14-cpu")
        and not front(site).select("#proof details")
    )


def test_a_published_file_is_never_replaced(site):
    (wheel,) = release_to(site, "1.0", CPU).wheels
    with pytest.raises(WheelFault, match="a published file is never replaced"):
        release_to(site, "1.0", (*CPU, {"needs": ["numpy"]}))
    assert hashlib.sha256(next(site.rglob("*.whl")).read_bytes()).hexdigest() == wheel.sha256


def test_a_wheel_that_changed_since_its_checks_is_refused(site, tmp_path):
    manifest = manifest_of("1.0", built(tmp_path, "1.0", *CPU))
    built(tmp_path, "1.0", *CPU, needs=["numpy"])
    with pytest.raises(WheelFault, match="is not the file that was tested"):
        tasks_for(manifest, tmp_path, site)[0].do()
    assert not site.exists()


def test_another_site_is_not_overwritten(site):
    site.mkdir()
    (site / "index.html").write_text("my documentation")
    with pytest.raises(UsageError, match="holds another site"):
        release_to(site, "1.0", CPU)
    assert [file.read_text() for file in site.iterdir()] == ["my documentation"]


@pytest.mark.parametrize(
    ("cell", "release", "base", "site_url", "message"),
    [
        ({"index_path": "../up"}, {}, "https://example.org", None, "is not a path on the site"),
        ({}, {"package": "../up"}, "https://example.org", None, "is not a normalized package name"),
        ({}, {"version": "one"}, "https://example.org", None, "holds a value that opwheel did not write"),
        ({}, {}, "javascript:alert(1)", None, "is not a web address"),
        ({}, {}, "https://example.org", "example.org", "must start with https://"),
    ],
)
def test_bad_input_writes_nothing(site, tmp_path, cell, release, base, site_url, message):
    manifest = replace(manifest_of("1.0", built(tmp_path / "wheels", "1.0", *CPU, **cell)), **release)
    with pytest.raises(UsageError, match=message):
        write_site([hosted(manifest, base)], site, site_url)
    assert [each.name for each in tmp_path.iterdir()] == ["wheels"]


def test_no_release_and_two_of_one_version(site, tmp_path):
    with pytest.raises(UsageError, match="there is no release"):
        write_site([], site, None)
    twins = [hosted(manifest_of("1.0", built(tmp_path, "1.0", *CPU), tag=tag)) for tag in ("v1.0", "again")]
    with pytest.raises(UsageError, match=r"v1\.0 and again are both version 1\.0"):
        write_site(twins, site, None)


def test_the_grid_shows_each_proof_and_a_project_without_a_gpu_says_so(site):
    builds = (*STABLE, {"proof": "links", "pythons": ["3.9", "3.10"]}), (*CPU, {"pythons": ["3.10"]})
    release_to(site, "1.0", *builds, no_gpu_runner=True)
    rows = [[cell.text.strip() for cell in row.select("th, td")] for row in front(site).select(".grid tr")]
    assert rows[1:] == [
        ["3.9", "3.10"],
        ["2.14.1 CUDA 13.0", "links", "links"],
        ["2.14.1 CPU only", "", "CPU"],
        ["2.13.0 CUDA 13.0", "links", "links"],
    ]
    assert "This project has no GPU runner" in front(site).select_one("#proof").text


def test_a_manifest_meets_the_published_schema(site):
    schema = json.loads((Path(__file__).parents[3] / "schemas/manifest.json").read_bytes())
    manifest = json.loads(release_to(site, "1.0", STABLE).to_json())
    jsonschema.validate(manifest, schema)
    manifest["cells"][0]["proof"] = "hoped"
    assert not jsonschema.Draft202012Validator(schema).is_valid(manifest)
