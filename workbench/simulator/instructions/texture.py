"""Texture fetches, from one and two dimensions."""

from __future__ import annotations

import itertools

import numpy as np

from workbench import ptx
from workbench.simulator.access import Access
from workbench.simulator.decoding.decoder import Decoder, decodes
from workbench.simulator.faults import Fault, Unsupported
from workbench.simulator.machine.load_store import load
from workbench.simulator.machine.threads import Step, Threads
from workbench.simulator.memory.texture import Texture
from workbench.simulator.values import DTYPES, UNSIGNED, Array, spread

_STEPS = 256  # The weights of linear filtering have 8 bits.
_FARTHEST = 2.0**31


def _addressed(texture: Texture, index: Array, size: int) -> Array:
    """The texel that an index stands for. It stays out of range where the border is read."""
    if texture.edge == "border" or len(texture.shape) == 1:
        return index
    if texture.edge == "wrap":
        return index % size
    if texture.edge == "mirror":
        return np.asarray(np.minimum(index % (2 * size), 2 * size - 1 - index % (2 * size)))
    return np.asarray(np.clip(index, 0, size - 1))


def _texels(threads: Threads, address: int, texture: Texture, indices: tuple[Array, ...]) -> Array:
    """A row of channels for each thread. `indices` run from the innermost axis."""
    count, sizes = threads.group.size, texture.shape[::-1]
    access = Access("reads", "global", UNSIGNED[texture.dtype.itemsize], texture.channels)
    offsets, inside = np.zeros(count, np.int64), np.ones(count, bool)
    for index, size, stride in zip(indices, sizes, (access.width, texture.pitch), strict=False):
        index = _addressed(texture, index, size)
        offsets, inside = offsets + index * stride, inside & (index >= 0) & (index < size)
    texels = np.zeros((count, texture.channels), texture.dtype)
    if len(rows := np.flatnonzero(inside)):
        found = load(threads.part(rows, ()), access, (address + offsets[rows]).view(np.uint64))
        texels[rows] = found.view(texture.dtype).reshape(-1, texture.channels)
    if texture.scaled:
        return np.asarray(np.maximum(texels / np.iinfo(texture.dtype).max, -1))
    return texels


def _sample(threads: Threads, address: int, texture: Texture, coordinates: list[Array]) -> Array:
    if len(coordinates) != len(texture.shape) or (coordinates[0].dtype.kind == "f") != (len(texture.shape) > 1):
        wanted = "tex1Dfetch" if len(texture.shape) == 1 else "tex2D"
        raise Fault(threads.group.ids[0], f"reads a texture of shape {texture.shape}, which takes {wanted}.")
    if len(texture.shape) == 1:
        return _texels(threads, address, texture, (coordinates[0].astype(np.int64),))
    scales = texture.shape[::-1] if texture.normalized else (1, 1)
    places = [
        np.nan_to_num(each.astype(np.float64) * scale).clip(-_FARTHEST, _FARTHEST)
        for each, scale in zip(coordinates, scales, strict=True)
    ]
    if not texture.linear:
        return _texels(threads, address, texture, tuple(np.floor(place).astype(np.int64) for place in places))
    threads.batch.run.modelled = True
    sides = []
    for place in places:
        index, part = np.divmod(np.floor((place - 0.5) * _STEPS + 0.5).astype(np.int64), _STEPS)
        sides.append([(index, 1 - part / _STEPS), (index + 1, part / _STEPS)])
    total = np.zeros((threads.group.size, texture.channels))
    for (x, across), (y, down) in itertools.product(*sides):
        weight = (across * down)[:, None]
        total += np.where(weight > 0, weight * _texels(threads, address, texture, (x, y)), 0)
    return total


@decodes("tex")
def _fetch(d: Decoder) -> Step:
    axes = int(d.need("1d", "2d")[0])
    d.ignore("base", "level")  # There is one level.
    d.need("v4")
    name, operand = d.need("f32", "s32", "u32"), d.operands[1]
    if not isinstance(operand, ptx.Address) or len(operand.rest) != 1 or not isinstance(d.operands[0], ptx.Vector):
        raise Unsupported("these operands")
    writers, handle = d.targets(0, name), d.source(ptx.Name(operand.base or ""), "u64")
    readers = d.sources(operand.rest[0], d.need("s32", "f32"))[:axes]

    def run(threads: Threads) -> None:
        count, textures = threads.group.size, threads.batch.run.textures
        handles, results = spread(handle(threads), count), np.zeros((4, count), DTYPES[name])
        for number in np.unique(handles).tolist():
            rows = np.flatnonzero(handles == number)
            if not 0 < number <= len(textures):
                raise Fault(
                    threads.group.ids[rows[0]], f"reads texture {number}, which is none. Pass wb.texture(array)."
                )
            coordinates = [spread(read(threads), count)[rows] for read in readers]
            address, texture = textures[number - 1]
            texels = _sample(threads.part(rows, ()), address, texture, coordinates)
            wide = {"f": np.float32, "i": np.int32, "u": np.uint32}[texels.dtype.kind]
            results[: texels.shape[1], rows] = texels.astype(wide).view(DTYPES[name]).T
        for write, channel in zip(writers, results, strict=True):
            write(threads, channel)

    return run
