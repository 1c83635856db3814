"""Finished work by key: the latest in memory, the rest on disk, shared by every process of the user's.

There are no locks. An entry is written under another name and renamed into place, and carries a checksum of
its key and contents, so a reader gets a whole entry or none. Entries are JSON: reading one runs no code.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
import re
import tempfile
import time
import warnings
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from workbench import serial
from workbench.errors import WorkbenchWarning
from workbench.lru import Lru
from workbench.options import Options

T = TypeVar("T")

MAX_BYTES = 1 << 30
# Each shard keeps to its share of the limit, so that a write lists one small directory, not the whole cache.
_SHARDS = 64
_BUILDING_LAYERS = ("compiler", "ptx", "options")
_MEMORY_BYTES = 128 << 20
_ABANDONED_SECONDS = 3600
_OURS = re.compile(r"[0-9a-f]{64}(\.\w+\.partial)?")

_memory: Lru[bytes] = Lru(_MEMORY_BYTES, len)
_warned: set[str] = set()


@dataclass(frozen=True)
class Usage:
    entries: int
    size: int


@functools.cache
def own_code(*layers: str) -> str:
    """A digest of these layers of the workbench, so that no stored result outlasts a change to them."""
    package = Path(__file__).parents[1]
    paths = (path for layer in layers for path in sorted((package / layer).rglob("*")))
    files = (path for path in paths if "__pycache__" not in path.parts and path.is_file())
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def digest(*parts: object) -> str:
    """A key for anything that JSON can hold, under this version of the workbench's build code."""
    return hashlib.sha256(json.dumps([own_code(*_BUILDING_LAYERS), *parts], sort_keys=True).encode()).hexdigest()


def remember(options: Options, key: str, kind: type[T], make: Callable[[], T]) -> T:
    """The value stored under `key`, or else `make()`, which is then stored."""
    if (value := load(options, key, kind)) is None:
        store(options, key, value := make())
    return value


def load(options: Options, key: str, kind: type[T]) -> T | None:
    if not options.offline_cache:
        return None
    if (text := _memory.get((options.cache_dir, key))) is None:
        path = _path(options.cache_dir, key)
        try:
            data = path.read_bytes()
        except OSError:
            return None
        if data[:32] != _checksum(key, data[32:]):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)  # Eviction takes the least recently used.
        text = _memory.put((options.cache_dir, key), zlib.decompress(data[32:]))
    return serial.from_json(kind, json.loads(text))


def store(options: Options, key: str, value: Any) -> None:
    if not options.offline_cache:
        return
    text = _memory.put((options.cache_dir, key), json.dumps(serial.to_json(value)).encode())
    packed = zlib.compress(text, 1)
    try:
        _write(_path(options.cache_dir, key), _checksum(key, packed) + packed)
    except OSError as error:
        if options.cache_dir not in _warned:
            _warned.add(options.cache_dir)
            warnings.warn(
                f"The cache in {options.cache_dir} cannot be written ({error.strerror}), so builds will not "
                "outlast this process. Set cache_dir to another place, or offline_cache to off.",
                WorkbenchWarning,
                stacklevel=2,
            )


def usage(directory: str) -> Usage:
    sizes = [status.st_size for shard in _shards(directory) for _, status in _files(shard)]
    return Usage(len(sizes), sum(sizes))


def clear(directory: str) -> Usage:
    """Deletes our entries, and nothing else that the directory may hold. Returns what there was."""
    before = usage(directory)
    forget()
    for shard in _shards(directory):
        for path, _ in _files(shard):
            path.unlink(missing_ok=True)
    return before


def forget() -> None:
    """Empties the memory in front of the disk."""
    _memory.clear()


def _checksum(key: str, data: bytes) -> bytes:
    return hashlib.sha256(key.encode() + data).digest()


def _shards(directory: str) -> list[Path]:
    return [Path(directory, "builds", f"{number:02}") for number in range(_SHARDS)]


def _path(directory: str, key: str) -> Path:
    return Path(directory, "builds", f"{int(key[:2], 16) % _SHARDS:02}", key)


def _files(shard: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """Other processes add and delete as we look."""
    try:
        entries = list(os.scandir(shard))
    except OSError:
        return
    for entry in entries:
        with contextlib.suppress(FileNotFoundError):
            if _OURS.fullmatch(entry.name) and entry.is_file():
                yield Path(entry.path), entry.stat()


def _write(path: Path, data: bytes) -> None:
    room = MAX_BYTES // _SHARDS - len(data)
    if room < 0:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    for old, status in sorted(_files(path.parent), key=lambda file: -file[1].st_mtime_ns):
        abandoned = old.suffix == ".partial" and time.time() - status.st_mtime > _ABANDONED_SECONDS
        room -= 0 if abandoned else status.st_size
        if abandoned or room < 0:
            old.unlink(missing_ok=True)
    descriptor, partial = tempfile.mkstemp(".partial", f"{path.name}.", path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
        with contextlib.suppress(FileNotFoundError):  # Someone cleared the cache meanwhile.
            os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)
