"""Small Triton kernels, one for each way of calling. Import this inside a test that needs Triton."""

import collections

import triton
import triton.language as tl
from triton.language.extra import libdevice

Pair = collections.namedtuple("Pair", "array factor")
OFFSET = tl.constexpr(100)


@triton.jit
def scale(x, y, n, factor, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, tl.load(x + at, at < n) * factor, at < n)


@triton.jit(do_not_specialize=["plain"], do_not_specialize_on_alignment=[3])
def every_kind(
    array, number, plain, unaligned, wide: tl.int64, single: tl.float32, readable: tl.const, C: tl.constexpr
):
    pass


@triton.jit
def put(out, value):
    tl.store(out, value)


@triton.jit
def put_constant(out, VALUE: tl.constexpr = 7, TYPE: tl.constexpr = tl.float32):
    tl.store(out, tl.full((), VALUE, TYPE))


@triton.jit
def put_first(out, VALUES: tl.constexpr):
    tl.store(out, VALUES[0])


@triton.jit
def offset(out, value, by=0.5):
    tl.store(out, value + by)


@triton.jit
def indirect(table, x):
    address = tl.load(table)
    tl.store(address.to(tl.pointer_type(tl.float32)), tl.load(x), address != 0)


@triton.jit
def optional(x, bias, out):
    at = tl.arange(0, 4)
    value = tl.load(x + at)
    if bias is not None:
        value += tl.load(bias + at)
    tl.store(out + at, value)


@triton.jit
def pairs(out, first, second):
    at = tl.arange(0, 4)
    tl.store(out + at, tl.load(first.array + at) * first.factor + tl.load(second[0] + at) * second[1])


@triton.jit
def shifted(value):
    return value + OFFSET


@triton.jit
def hyperbolic(value):
    return libdevice.tanh(value)


@triton.constexpr_function
def doubled(size):
    return 2 * size


@triton.jit
def apply(x, FUNCTION: tl.constexpr):
    at = tl.arange(0, doubled(2))
    tl.store(x + at, FUNCTION(tl.load(x + at)))


@triton.jit
def column(x, out, step):
    at = tl.arange(0, 4)
    tl.store(out + at, tl.load(x + at * step))


@triton.jit
def product(a, b, c, N: tl.constexpr):
    at = tl.arange(0, N)[:, None] * N + tl.arange(0, N)[None, :]
    tl.store(c + at, tl.dot(tl.load(a + at), tl.load(b + at)))


@triton.jit
def talk(x):
    value = tl.load(x)
    tl.device_print("value", value)
    tl.device_assert(value > 0, "it must be positive")


def _set_tiles(args):
    args["source"].block_shape = args["target"].block_shape = [args["ROWS"], 32]


@triton.autotune([triton.Config({"ROWS": rows}, pre_hook=_set_tiles) for rows in (8, 16)], key=[])
@triton.jit
def tiles(source, target, ROWS: tl.constexpr):
    at = [tl.program_id(0) * ROWS, 0]
    target.store(at, source.load(at) + 1)


@triton.jit
def own_tiles(x, y, rows):
    source = tl.make_tensor_descriptor(x, [rows, 32], [32, 1], [8, 32])
    target = tl.make_tensor_descriptor(y, [rows, 32], [32, 1], [8, 32])
    target.store([tl.program_id(0) * 8, 0], source.load([tl.program_id(0) * 8, 0]) + 1)


def _no_larger(configs, args, **_):
    return [each for each in configs if each.kwargs["BLOCK"] <= args["n"]]


def _clear(args):
    args["total"][...] = 0


@triton.autotune(
    [triton.Config({"BLOCK": size}, num_warps=warps, pre_hook=_clear) for size, warps in ((256, 4), (64, 2), (32, 1))],
    key=["n"],
    prune_configs_by={"early_config_prune": _no_larger},
)
@triton.heuristics({"WHOLE": lambda args: args["n"] % args["BLOCK"] == 0})
@triton.jit
def summed(x, total, n, BLOCK: tl.constexpr, WHOLE: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + at) if WHOLE else tl.load(x + at, at < n, other=0)
    tl.atomic_add(total, tl.sum(values))
