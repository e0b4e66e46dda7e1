"""The static site: a front page for people, and one package index for each variant."""

from opwheel.publish.site.releases import RELEASES_NAME, SiteContents, SiteRelease, StoredRelease
from opwheel.publish.site.wheelhouse import add_to_site
from opwheel.publish.site.writer import write_site

__all__ = ["RELEASES_NAME", "SiteContents", "SiteRelease", "StoredRelease", "add_to_site", "write_site"]
