"""Takes docs/how-to/picker.png, of a site with made-up wheels. It needs the test group and Chromium."""

import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

REPOSITORY = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(REPOSITORY / "tests"))

from kit.sites import release_to  # noqa: E402

with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
    builds = [
        ("torch", [version], cuda, {"os": system, "pythons": ["3.11", "3.12", "3.13", "3.14"], "tag": "cp311-abi3"})
        for version, cudas in [("2.12.1", "cpu 12.6 13.0"), ("2.14.1", "cpu 12.6 13.0"), ("2.16.0", "cpu 13.2")]
        for cuda in cudas.split()
        for system in ["linux-x86_64", "windows-amd64", *["macos-arm64"] * (cuda == "cpu")]
    ]
    release_to(site := Path(folder, "site"), "1.2.0", *builds, site_url="https://example.github.io/myop")
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1000, "height": 860})
    page.goto(f"{(site / 'index.html').as_uri()}#os=linux-x86_64&python=3.12&version=2.14&cuda=13.0")
    page.screenshot(path=REPOSITORY / "docs/how-to/picker.png")
