"""A fitted model owns its data: nothing that the caller can still write to may stay in it."""

import copy
import mmap
from collections.abc import Hashable
from typing import Any

import numpy as np

from cs233fast._core.data.arrays import Array


def memory_map_of(array: Array) -> mmap.mmap | None:
    owner = _owner(array)
    return owner if isinstance(owner, mmap.mmap) else None


def is_read_only_map(array: Array) -> bool:
    """An array's own flag does not tell: it may be a view of something writable."""
    mapped = memory_map_of(array)
    return mapped is not None and memoryview(mapped).readonly


def detached(state: Any) -> Any:
    """Return a loaded state with copies of the arrays that lie in the loader's writable buffers."""
    if type(state) is dict:
        return {name: detached(value) for name, value in state.items()}
    if type(state) in (list, tuple):
        items = [*map(detached, state)]
        return (
            state if all(a is b for a, b in zip(items, state, strict=True)) else type(state)(items)
        )
    if not isinstance(state, np.ndarray) or isinstance(_owner(state), np.ndarray | bytes):
        return state
    return state if is_read_only_map(state) else np.array(state)


def owned_object(item: Any) -> Any:
    """Return a deep copy, unless the item is hashable: it then is constant, or is its identity."""
    if type(item) in (list, tuple):
        return type(item)(map(owned_object, item))
    if type(item) is dict:
        return {key: owned_object(value) for key, value in item.items()}
    return item if isinstance(item, Hashable) else copy.deepcopy(item)


def _owner(array: Array) -> Any:
    owner: Any = array
    while True:
        below = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
        if below is None:
            return owner
        owner = below
