import pytest
from bs4 import BeautifulSoup

from kit.sites import release_to
from opwheel.release.site.address import public_url


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ("http://ops.s3-website-us-east-1.amazonaws.com/whl", "https://ops.s3.us-east-1.amazonaws.com/whl/"),
        ("http://ops.s3-website.eu-central-1.amazonaws.com", "https://ops.s3.eu-central-1.amazonaws.com/"),
        ("http://a.org.s3-website.eu-west-3.amazonaws.com/c+/", "https://s3.eu-west-3.amazonaws.com/a.org/c%2B/"),
        ("http://ops.s3-website.cn-north-1.amazonaws.com.cn/", "https://ops.s3.cn-north-1.amazonaws.com.cn/"),
        ("http://wheels.example.org", "http://wheels.example.org/"),
    ],
)
def test_a_buckets_website_is_named_by_its_https_endpoint(given, named):
    assert public_url(given) == named


def test_commands_for_a_bucket_name_only_files(site):
    build = ("torch", ["2.14.1"], "cpu", {"index_path": "torch-2.14+cpu"})
    release_to(site, "1.0", build, site_url="https://ops.s3.eu-central-1.amazonaws.com")
    pip, _, project = BeautifulSoup((site / "index.html").read_bytes(), "html.parser").select(".variant pre")
    page = "https://ops.s3.eu-central-1.amazonaws.com/torch-2.14%2Bcpu.html"
    assert pip.text.endswith(f'--find-links "{page}"') and project.text.endswith(f'--index "{page}"')
