"""A cache for values whose key is not their maker's arguments, where `functools.lru_cache` cannot serve."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

T = TypeVar("T")


class Lru(Generic[T]):
    """Drops the least recently used values once their weights add up to more than `limit`. Thread-safe."""

    def __init__(self, limit: int, weigh: Callable[[T], int] = lambda _: 1) -> None:
        self._limit, self._weigh, self._weight = limit, weigh, 0
        self._values: dict[Hashable, T] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> T | None:
        with self._lock:
            if (value := self._values.pop(key, None)) is not None:
                self._values[key] = value
            return value

    def put(self, key: Hashable, value: T) -> T:
        """A value that outweighs the limit by itself is not kept, and displaces nothing else."""
        with self._lock:
            if key in self._values:
                self._weight -= self._weigh(self._values.pop(key))
            if self._weigh(value) > self._limit:
                return value
            self._values[key] = value
            self._weight += self._weigh(value)
            while self._weight > self._limit:
                self._weight -= self._weigh(self._values.pop(next(iter(self._values))))
        return value

    def items(self) -> list[tuple[Hashable, T]]:
        with self._lock:
            return list(self._values.items())

    def discard(self, keys: Iterable[Hashable]) -> None:
        for key in keys:
            with self._lock:
                if key in self._values:
                    self._weight -= self._weigh(self._values.pop(key))

    def clear(self) -> None:
        with self._lock:
            self._values, self._weight = {}, 0
