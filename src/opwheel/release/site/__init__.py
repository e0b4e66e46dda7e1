"""The static site: a front page for people, and one package index for each variant."""

from opwheel.release.site.releases import SiteRelease
from opwheel.release.site.wheelhouse import add_to_site
from opwheel.release.site.writer import site_pages, write_site, write_site_with_nightlies

__all__ = ["SiteRelease", "add_to_site", "site_pages", "write_site", "write_site_with_nightlies"]
