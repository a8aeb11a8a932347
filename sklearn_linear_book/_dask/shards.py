"""A solver's state on the workers.

An update makes new shards and leaves the old ones alone. Dask can therefore rebuild
those of a lost worker, by repeating the updates.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import dask
import numpy as np
from dask.delayed import Delayed, delayed

from .._data.rows import Sum
from .chunks import tree_sum


@dataclass(frozen=True)
class _Held:
    """One shard on a worker."""

    value: Any
    result: object = None  # What the update that made this shard returned.

    def __sizeof__(self) -> int:
        """Without this, the scheduler would think the shard small and move it about."""
        return _size(self.value)


@dataclass
class DaskShards:
    """The `Shards` of `_data/shards.py`, with one shard for each chunk."""

    held: tuple[Delayed, ...]

    @classmethod
    def of(
        cls, make: Callable[..., object], arguments: Sequence[tuple[Delayed, ...]]
    ) -> "DaskShards":
        task = delayed(partial(_made, make))
        return cls(dask.persist(*(task(*each) for each in arguments)))

    def sum(self, function: Callable[[Any], Sum]) -> Sum:
        return tree_sum(list(map(delayed(partial(_of_value, function)), self.held)))

    def map(self, function: Callable[[Any], object]) -> "DaskShards":
        return DaskShards.of(
            partial(_of_value, function), [(each,) for each in self.held]
        )

    def update(self, function: Callable[[Any], Sum], *writes: str) -> Sum:
        task = delayed(partial(_updated, function, writes))
        self.held = dask.persist(*map(task, self.held))
        return tree_sum([each.result for each in self.held])


def _made(make: Callable[..., object], *arguments: object) -> _Held:
    return _Held(make(*arguments))


def _of_value(function: Callable[[Any], Sum], held: _Held) -> Sum:
    return function(held.value)


def _updated(
    function: Callable[[Any], object], writes: tuple[str, ...], held: _Held
) -> _Held:
    """A new shard, with its own copies of the attributes that `function` writes to."""
    value = copy(held.value)
    for name in writes:
        setattr(value, name, getattr(value, name).copy())
    return _Held(value, function(value))


def _size(value: object) -> int:
    """The number of bytes in the arrays that a value holds."""
    if isinstance(value, np.ndarray):
        return value.nbytes
    return sum(map(_size, getattr(value, "__dict__", {}).values()))
