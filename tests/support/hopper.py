"""Runs of `wgmma`, bulk copies and textures, over their shapes, types, layouts and swizzles, on either device.

`RUNS` maps a name to a function of the device, which gives an array. Each kernel hands over raw registers or raw shared
memory, so a result says where every element went. `tests/simulator/record.py` keeps what a GPU gave: a digest, or for
the runs that have a bound in `BOUNDS`, the array.
"""

import functools
import hashlib
import itertools
import math
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np

import workbench as wb

FOLDER = Path(__file__).parent.parent / "simulator" / "hopper"
RECORDING = FOLDER.parent / "recorded" / "hopper.npz"
RUNS, BOUNDS = {}, {}
BF16 = np.dtype(ml_dtypes.bfloat16)


def digest(array):
    return hashlib.sha256(np.ascontiguousarray(array).tobytes()).hexdigest()[:16]


def add(name, function, *arguments, bound=None):
    assert name not in RUNS, name
    RUNS[name] = lambda device: function(device, np.random.default_rng(zlib.crc32(name.encode())), *arguments)
    if bound:
        BOUNDS[name] = bound


@functools.cache
def built(source, device):
    checks = {"isolate": "never", "sim_checks": "error"} if device == "sim" else {}
    return wb.compile(source, device=device, arch="sm_90a", include_dirs=[FOLDER], **checks)


def random_bits(rng, shape, dtype):
    return np.frombuffer(rng.bytes(math.prod(shape) * np.dtype(dtype).itemsize), dtype).reshape(shape).copy()


# wgmma. Small whole numbers make every sum exact, whatever the tensor cores' rounding.

ELEMENTS = {
    "f16": np.float16, "bf16": BF16, "tf32": np.float32, "f32": np.float32, "s32": np.int32, "s8": np.int8,
    "u8": np.uint8, "e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2,
}  # fmt: skip
OPERAND_BYTES = 40 << 10
PRODUCT = """#include "hopper.cuh"
__global__ void product(const u32* operands, const u64* settings, const u32* x, u32* y) {{
    __shared__ __align__(1024) u32 tile[{words}];
    fill(tile, operands, {words});
    const u64* own = settings + 3 * blockIdx.x;
    u64 start = (shared_address(tile) & 0x3ffff) >> 4;
    u32 a[4], d[{count}];
    for (int i = 0; i < 4; ++i) a[i] = tile[4 * threadIdx.x + i];
    for (int i = 0; i < {count}; ++i) d[i] = x[128 * i + threadIdx.x];
    asm volatile("{{ .reg .pred p; setp.ne.u64 p, %{adds}, 0; wgmma.fence.sync.aligned; {instruction};"
                 "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0; }}"
                 : {sums} : "l"(start + own[0]), "l"(start + own[1]), "l"(own[2]),
                   "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]) : "memory");
    for (int i = 0; i < {count}; ++i) y[(blockIdx.x * {count} + i) * 128 + threadIdx.x] = d[i];
}}"""


def product_source(n, types, in_registers, suffix, immediates):
    count, k = n // (4 if types[0] == "f16" else 2), 32 // np.dtype(ELEMENTS[types[1]]).itemsize
    sums = ", ".join(f"%{i}" for i in range(count))
    a = "{" + ", ".join(f"%{count + 3 + i}" for i in range(4)) + "}" if in_registers else f"%{count}"
    operands = ", ".join([f"{{{sums}}}", a, f"%{count + 1}", "p", *map(str, immediates)])
    instruction = f"wgmma.mma_async.sync.aligned.m64n{n}k{k}{suffix}.{'.'.join(types)} {operands}"
    bound = ", ".join(f'"+r"(d[{i}])' for i in range(count))
    return count, PRODUCT.format(
        words=OPERAND_BYTES // 4, count=count, adds=count + 2, instruction=instruction, sums=bound
    )


def descriptor(rng, mode, phase):
    """Any strides will do. The start may lie inside a swizzle's row, as when a kernel steps along K."""
    span = (16, 128, 64, 32)[mode]
    leading, stride = (int(rng.integers(1, 1024 // unit + 1)) * unit for unit in (8 * span if mode else 16,) * 2)
    start = 1024 * int(rng.integers(4)) + 128 * phase + 32 * int(rng.integers(max(span // 32, 1)))
    return start >> 4 | leading >> 4 << 16 | stride >> 4 << 32 | phase << 49 | mode << 62


def product(device, rng, n, types, in_registers, suffix, immediates, rounded):
    count, source = product_source(n, types, in_registers, suffix, immediates)
    element, result = np.dtype(ELEMENTS[types[1]]), np.dtype(ELEMENTS[types[0]])
    size = OPERAND_BYTES // element.itemsize
    if result == np.int32:
        operands, x = random_bits(rng, (size,), element), rng.choice([0, 99, 2**31 - 9, 9 - 2**31], 128 * count)
    else:  # These eight-bit patterns are small whole numbers in both formats.
        operands = rng.choice([0, 0x40, 0x44, 0xC0, 0xC4], size).astype(np.uint8) if element.itemsize == 1 else None
        operands = rng.integers(-4, 5, size).astype(element) if operands is None else operands
        operands = rng.normal(size=size).astype(element) if rounded else operands
        x = rng.integers(-9, 10, 128 * count * 4 // result.itemsize)
    modes = [(0, 0), (1, 1), (2, 3), (3, 2), (1, 0), (2, 1)][: 1 if rounded else None]
    settings = [(descriptor(rng, a, 0), descriptor(rng, b, 0), i != 4) for i, (a, b) in enumerate(modes)]
    settings += [(descriptor(rng, mode, mode), descriptor(rng, mode, 8 - mode), 1) for mode in (1, 2, 3) if not rounded]
    y = np.zeros((len(settings), count, 128), np.uint32)
    inputs = operands.view(np.uint32), np.array(settings, np.uint64), x.astype(result).view(np.uint32)
    built(source, device)["product"][len(settings), 128](*inputs, y)
    return y.view(result)


def add_product(n, types, in_registers=False, suffix="", immediates=None, bound=None):
    if immediates is None:
        sixteen = types[1] in ("f16", "bf16")
        immediates = () if types[0] == "s32" else (1, 1, *[0] * (2 - in_registers) * sixteen)
    words = [
        f"wgmma-n{n}",
        *types,
        "registers" * in_registers,
        suffix[1:],
        ",".join(map(str, immediates)),
        "rounded" * bool(bound),
    ]
    add("-".join(filter(None, words)), product, n, types, in_registers, suffix, immediates, bool(bound), bound=bound)


for n in range(8, 257, 8):
    add_product(n, ("f32", "f16", "f16"))
EIGHT_BITS = itertools.product(("e4m3", "e5m2"), repeat=2)
for types in [
    ("f16", "f16", "f16"), ("f32", "bf16", "bf16"), ("f32", "tf32", "tf32"),
    *((result, *pair) for pair in EIGHT_BITS for result in ("f32", "f16")),
    *(("s32", *pair) for pair in itertools.product(("s8", "u8"), repeat=2)),
]:  # fmt: skip
    add_product(24, types)
    add_product(128, types, in_registers=True)
for name, a, b in itertools.product(("f16", "bf16"), (0, 1), (0, 1)):
    add_product(40 + 88 * a, ("f32", name, name), immediates=(1 - 2 * a, 1 - 2 * b, a, b) if a + b else (-1, 1, 0, 0))
add_product(256, ("f32", "f16", "f16"), in_registers=True, immediates=(1, -1, 1))
add_product(16, ("f32", "tf32", "tf32"), immediates=(-1, 1))
add_product(16, ("s32", "s8", "u8"), suffix=".satfinite")
for types, bound in {
    ("f32", "f16", "f16"): 8e-6, ("f32", "bf16", "bf16"): 8e-6, ("f32", "tf32", "tf32"): 8e-6,
    ("f16", "f16", "f16"): 2**-6, ("f32", "e4m3", "e4m3"): 2**-6,
}.items():  # fmt: skip
    add_product(8, types, bound=bound)


# Bulk copies.

TILE_WORDS = 1024


def copies(device):
    return built(FOLDER / "copies.cu", device)


def tensor(rng, shape, dtype, values=random_bits):
    """A slice of an array whose rows are padded, and that array."""
    step = 16 // np.dtype(dtype).itemsize
    whole = values(rng, (*shape[:-1], shape[-1] // step * step + step), dtype)
    return whole[..., : shape[-1]], whole


def settings_for(corners):
    return np.array(
        [[*corner[::-1], *[0] * (5 - len(corner)), 128 * (i % 4)] for i, corner in enumerate(corners)], np.int32
    )


def load(device, rng, shape, dtype, box, swizzle, fill_nan):
    step, y = 16 // np.dtype(dtype).itemsize, np.zeros((8, TILE_WORDS), np.uint32)
    corners = np.array([rng.integers(-2, size, len(y)) for size in shape]).T
    corners[:, -1], corners[0] = corners[:, -1] // step * step, 0
    tiles = wb.tensor_map(tensor(rng, shape, dtype)[0], box, swizzle=swizzle, fill_nan=fill_nan)
    copies(device)["load"][len(y), 32](tiles, len(shape), settings_for(corners), math.prod(box) * 16 // step, y)
    return y


def store(device, rng, shape, dtype, box, swizzle):
    array, whole = tensor(rng, shape, dtype)
    corners = list(itertools.product(*(range(0, size, step) for size, step in zip(shape, box, strict=True))))
    tiles, x = wb.tensor_map(array, box, swizzle=swizzle), random_bits(rng, (TILE_WORDS,), np.uint32)
    copies(device)["store"][len(corners), 32](tiles, len(shape), settings_for(corners), x)
    return whole


def numbers(rng, shape, dtype):
    """With subnormal numbers among the floats."""
    if np.dtype(dtype).kind in "iu":
        return rng.integers(-20 * (np.dtype(dtype).kind == "i"), 20, shape).astype(dtype)
    return (rng.normal(size=shape) * rng.choice([1, 100, float(ml_dtypes.finfo(dtype).tiny)], shape)).astype(dtype)


def reduce(device, rng, kind, dtype, by_box):
    array, whole = tensor(rng, (9, 64 // dtype.itemsize - 1), dtype, numbers)
    x = numbers(rng, (4 * TILE_WORDS // dtype.itemsize,), dtype).view(np.uint32)
    if by_box:
        copies(device)[f"reduce_box_{kind}"][1, 32](wb.tensor_map(array, (8, 64 // dtype.itemsize), swizzle=64), x)
    else:
        copies(device)[f"reduce_{kind}_{dtype}"][1, 32](whole, x)
    return whole


def relay(device, rng):
    copies(device)["relay"][8, 32](random_bits(rng, (256,), np.uint32), y := np.zeros((8, 128), np.uint32))
    return y


def multicast(device, rng):
    x, y = random_bits(rng, (12, 32), np.uint32), np.zeros((4, TILE_WORDS), np.uint32)
    copies(device)["multicast"][4, 32](wb.tensor_map(x, (8, 32), swizzle=128), 1024, x.copy(), y)
    return y


def own_map(device, rng, element):
    x, y = random_bits(rng, (13, 48), np.uint32), np.zeros((3, TILE_WORDS), np.uint32)
    x[::2] = x[::2] & 0xFFFFE000 | 0x1000  # Half way between two TF32 numbers.
    corners, scratch = settings_for([(0, 0), (8, 40), (-3, 16)]), np.zeros(96, np.uint32)
    copies(device)["load_through_own_map"][3, 32](x.view(np.float32), 13, element, scratch, corners, y)
    return y


for dtype, swizzle in itertools.product(map(np.dtype, ("u1", "f2", BF16, "f4", "i4", "f8", "i8")), (0, 32, 64, 128)):
    box = (11, (swizzle or 48) // dtype.itemsize)
    add(f"load-{dtype}-swizzle{swizzle}", load, (29, 203 // dtype.itemsize), dtype, box, swizzle, False)
    add(f"store-{dtype}-swizzle{swizzle}", store, (29, 203 // dtype.itemsize), dtype, box, swizzle)
for dtype in map(np.dtype, ("f2", BF16, "f4", "f8")):
    add(f"load-{dtype}-nan", load, (9, 21), dtype, (4, 8), 0, True)
for axes, swizzle in itertools.product((1, 3, 4, 5), (0, 64)):
    shape, box = (3, 4, 3, 5, 40)[-axes:], (2, 2, 3, 2, 16)[-axes:]
    add(f"load-{axes}d-swizzle{swizzle}", load, shape, np.float32, box, swizzle, False)
    add(f"store-{axes}d-swizzle{swizzle}", store, shape, np.float32, box, swizzle)
for row, swizzle in ((16, 32), (16, 128), (32, 64), (48, 64), (64, 128), (96, 128)):
    add(f"load-row{row}-swizzle{swizzle}", load, (29, 200), np.uint8, (11, row), swizzle, False)
    add(f"store-row{row}-swizzle{swizzle}", store, (29, 200), np.uint8, (11, row), swizzle)
for kind, names in {
    "add": ("f4", "f2", BF16, "u4", "i4", "u8"), "min": ("f2", BF16, "i4", "u4", "i8"), "max": ("f2", "i4", "u8"),
    "inc": ("u4",), "dec": ("u4",), "and": ("u4",), "or": ("u8",), "xor": ("u4",),
}.items():  # fmt: skip
    for dtype in map(np.dtype, names):
        add(f"reduce-box-{kind}-{dtype}", reduce, kind, dtype, True)
for kind, name in [
    *(("add", each) for each in ("f4", "f8", "f2", BF16, "u8")),
    ("min", "i4"),
    ("max", "f2"),
    ("inc", "u4"),
    ("xor", "u8"),
]:
    add(f"reduce-{kind}-{np.dtype(name)}", reduce, kind, np.dtype(name), False)
add("relay", relay)
add("multicast", multicast)
add("own-map-f32", own_map, 7)
add("own-map-tf32", own_map, 11)


# Textures.


def texture(device, rng, shape, dtype, settings):
    channels, dtype = settings.get("channels", 1), np.dtype(dtype)
    whole = (*shape[:-1], 32, *[channels] * (channels > 1))
    texels = rng.uniform(-1, 1, whole).astype(dtype) if dtype.kind == "f" else random_bits(rng, whole, dtype)
    texels = texels[(*[slice(None)] * (len(shape) - 1), slice(shape[-1]))]
    kind = "float" if dtype.kind == "f" or settings.get("scaled") else "int"
    y, sizes = np.zeros((256, 4), f"{kind}32"), np.array(shape[::-1])
    if len(shape) == 1:
        at = rng.integers(-3, shape[0] + 3, len(y), np.int32)
    else:  # A third lie on the texels' edges and centres.
        at = rng.uniform(-1.5, 2.5, (len(y), 2)) * sizes
        at[::3] = np.round(2 * at[::3]) / 2
        at = (at / sizes if settings.get("normalized") else at).astype(np.float32)
    kernel = built(FOLDER / "textures.cu", device)[f"{'fetch' if len(shape) == 1 else 'sample'}_{kind}"]
    kernel[1, len(y)](wb.texture(texels, **settings), at, y)
    return y


def add_texture(shape, dtype, bound=None, **settings):
    words = ["texture", "x".join(map(str, shape)), dtype, *(f"{key}={value}" for key, value in settings.items())]
    add("-".join(words), texture, shape, dtype, settings, bound=bound)


for dtype, channels in itertools.product(("f4", "f2", "u1", "i1", "u2", "i2", "u4", "i4"), (1, 2, 4)):
    add_texture((23,), dtype, channels=channels)
    add_texture((5, 23), dtype, channels=channels)
for dtype in ("u1", "i1", "u2", "i2"):
    add_texture((23,), dtype, scaled=True)
    add_texture((5, 23), dtype, bound=2**-7, scaled=True, linear=True)
for edge, normalized in [
    ("border", False),
    ("clamp", False),
    *((each, True) for each in ("clamp", "border", "wrap", "mirror")),
]:
    add_texture((4, 16), "f4", edge=edge, normalized=normalized)
    add_texture((5, 23), "f4", bound=2**-7, edge=edge, normalized=normalized, linear=True, channels=2)


# A whole GEMM.

GEMM_SHARED = 3 * (128 + 64) * 64 * 2 + 128 * 64 * 4 + 48


def gemm_case(m, n, k):
    rng = np.random.default_rng(0)
    a, b = (rng.normal(size=(rows, k)).astype(np.float16) for rows in (m, n))
    maps = {
        "a_tiles": wb.tensor_map("a", (128, 64), swizzle=128),
        "b_tiles": wb.tensor_map("b", (64, 64), swizzle=128),
        "c_tiles": wb.tensor_map("c", (64, 64)),
    }
    arguments = {"a": a, "b": b, "c": wb.out((m, n), np.float32), "k": k, **maps}
    grid, product = (wb.cdiv(n, 64), wb.cdiv(m, 128)), a.astype(float) @ b.astype(float).T
    return wb.Case(arguments, grid=grid, block=384, shared=GEMM_SHARED, expect={"c": product}, rtol=1e-5)
