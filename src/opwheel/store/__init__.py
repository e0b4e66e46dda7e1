"""The package index client and the content-addressed cache."""

from opwheel.store.archive import BadWheel, WheelArchive, installed_path
from opwheel.store.cache import Cache, key_of, remove_tree
from opwheel.store.closure import best_wheel
from opwheel.store.metadata import active_requirements, declared_requirements
from opwheel.store.network import Unreachable
from opwheel.store.settings import IndexSettings
from opwheel.store.store import Member, Store
from opwheel.store.wheelref import WheelRef

__all__ = [
    "BadWheel",
    "Cache",
    "IndexSettings",
    "Member",
    "Store",
    "Unreachable",
    "WheelArchive",
    "WheelRef",
    "active_requirements",
    "best_wheel",
    "declared_requirements",
    "installed_path",
    "key_of",
    "remove_tree",
]
