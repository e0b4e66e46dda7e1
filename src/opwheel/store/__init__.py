"""The package index client and the content-addressed cache."""

from opwheel.store.cache import Cache, key_of, remove_tree
from opwheel.store.closure import best_wheel
from opwheel.store.network import Unreachable
from opwheel.store.settings import IndexSettings
from opwheel.store.store import Member, Store

__all__ = [
    "Cache",
    "IndexSettings",
    "Member",
    "Store",
    "Unreachable",
    "best_wheel",
    "key_of",
    "remove_tree",
]
