"""A `cudaTextureObject_t` over an array's own memory."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple, get_args

from workbench.compiler.model import Strided
from workbench.errors import LaunchError, describe_value
from workbench.runtime.interop import view_array
from workbench.runtime.relocations import Named, Relocated
from workbench.simulator.memory.texture import Edge, Texture

_FORMATS = {"f2": "HALF", "f4": "FLOAT"} | {
    f"{kind}{size}": f"{name}_INT{8 * size}"
    for kind, name in (("u", "UNSIGNED"), ("i", "SIGNED"))
    for size in (1, 2, 4)
}
_PITCH_ALIGNMENT = 32


class TextureObject(NamedTuple):
    texture: Texture
    size: int = 8

    def encode(self, address: int, array: Strided) -> bytes:
        from cuda.bindings import driver as cuda

        return _handle(self.texture, address, int(cuda.cuCtxGetCurrent()[1])).to_bytes(self.size, "little")


@functools.cache  # Never destroyed, since a queued launch may still use one. Memory pools hand out few addresses.
def _handle(texture: Texture, address: int, context: int) -> int:
    from cuda.bindings import driver as cuda

    resource, sampling = cuda.CUDA_RESOURCE_DESC(), cuda.CUDA_TEXTURE_DESC()
    if len(texture.shape) == 1:
        resource.resType, memory = cuda.CUresourcetype.CU_RESOURCE_TYPE_LINEAR, resource.res.linear
        memory.sizeInBytes = texture.pitch
    else:
        resource.resType, memory = cuda.CUresourcetype.CU_RESOURCE_TYPE_PITCH2D, resource.res.pitch2D
        (memory.height, memory.width), memory.pitchInBytes = texture.shape, texture.pitch
    memory.devPtr, memory.numChannels = address, texture.channels
    memory.format = getattr(cuda.CUarray_format, f"CU_AD_FORMAT_{_FORMATS[texture.dtype.str[1:]]}")
    sampling.addressMode = [getattr(cuda.CUaddress_mode, f"CU_TR_ADDRESS_MODE_{texture.edge.upper()}")] * 3
    sampling.filterMode = cuda.CUfilter_mode(int(texture.linear))
    integers = texture.dtype.kind != "f" and not texture.scaled
    sampling.flags = cuda.CU_TRSF_READ_AS_INTEGER * integers | cuda.CU_TRSF_NORMALIZED_COORDINATES * texture.normalized
    status, handle = cuda.cuTexObjectCreate(resource, sampling, None)
    if status:
        raise LaunchError(
            f"The driver refused a texture of shape {texture.shape}: {status.name}. "
            "It may be too large, or start at an address that is not a multiple of 512 bytes."
        )
    return int(handle)


def texture(
    array: Any,
    *,
    channels: int = 1,
    linear: bool = False,
    edge: Edge = "clamp",
    normalized: bool = False,
    scaled: bool = False,
) -> Relocated | Named:
    """The argument for a `cudaTextureObject_t`: of one axis for `tex1Dfetch`, or of two for `tex2D`.

    Args:
        array: Of fp16, fp32, or integers of up to 32 bits. The rows of two axes must be a multiple of 32 bytes apart.
            In a case it may be the name of another argument.
        channels: 2 or 4 takes the array's last axis for a texel, such as a `float4`.
        linear: Interpolates between the nearest texels.
        edge: What lies outside: "clamp", "border" (zeros), or with `normalized`, "wrap" or "mirror".
        normalized: Coordinates run from 0 to 1.
        scaled: Integers of 8 or 16 bits are read as floats from 0, or -1, to 1.
    Raises:
        LaunchError: No texture can be made of that.
    Example:
        >>> m = wb.compile("__global__ void k(cudaTextureObject_t t, float* y) { *y = tex2D<float>(t, 2, 0.5); }")
        >>> y = np.zeros(1, np.float32)
        >>> m["k"][1, 1](wb.texture(np.arange(8, dtype=np.float32).reshape(1, 8), linear=True), y)
        >>> float(y[0])
        1.5
    """
    make = functools.partial(_texture, channels, linear, edge, normalized, scaled)
    return Named(array, make) if isinstance(array, str) else make(array)


def _texture(channels: int, linear: bool, edge: Edge, normalized: bool, scaled: bool, array: Any) -> Relocated:
    if (view := view_array(array)) is None:
        raise LaunchError(f"wb.texture got {describe_value(array)}, where it needs an array.")
    axes = len(view.shape) - (channels != 1)
    pitch = view.strides[0] if axes == 2 else view.size * view.dtype.itemsize
    made = Texture(view.shape[:axes], pitch, view.dtype, channels, linear, edge, normalized, scaled)
    if problem := _layout_problem(view, made) or _sampling_problem(made):
        raise LaunchError(f"wb.texture: {problem}.")
    return Relocated(array, TextureObject(made))


def _layout_problem(view: Strided, made: Texture) -> str | None:
    size, vector = made.dtype.itemsize, made.channels != 1
    if made.dtype.str[1:] not in _FORMATS:
        return f"its elements cannot be {made.dtype}. Use fp16, fp32, or integers of up to 32 bits"
    if vector and (made.channels not in (2, 4) or view.shape[-1:] != (made.channels,)):
        return f"channels must be 1, or the length of a last axis of 2 or 4, and the shape is {view.shape}"
    if len(made.shape) not in (1, 2) or not view.size:
        return f"it needs one or two axes of texels, none empty, and has {made.shape}"
    inner = zip(view.shape[::-1], view.strides[::-1], (size, made.channels * size)[: 1 + vector], strict=False)
    if any(n > 1 and stride != step for n, stride, step in inner):
        return "the texels of a row must lie side by side"
    if len(made.shape) == 2 and (made.pitch <= 0 or made.pitch % _PITCH_ALIGNMENT):
        return f"its rows are {made.pitch} bytes apart, not a multiple of {_PITCH_ALIGNMENT}. Pad them and pass a slice"
    return None


def _sampling_problem(made: Texture) -> str | None:
    if made.edge not in get_args(Edge):
        return f"edge cannot be {made.edge!r}. Give {', '.join(get_args(Edge))}"
    if len(made.shape) == 1 and (made.linear or made.normalized or made.edge != "clamp"):
        return "linear, edge and normalized need two axes"
    if made.edge in ("wrap", "mirror") and not made.normalized:
        return f"edge={made.edge!r} needs normalized=True"
    if made.scaled and (made.dtype.kind == "f" or made.dtype.itemsize > 2):
        return "scaled needs integers of 8 or 16 bits"
    return "linear needs floats, or scaled=True" if made.linear and made.dtype.kind != "f" and not made.scaled else None
