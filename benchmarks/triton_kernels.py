"""Six Triton kernels, each with a case whose reference is computed in float64. The tests check and tune them too."""

import ml_dtypes
import numpy as np
import triton
import triton.language as tl

import workbench as wb


def normal(shape, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32).astype(dtype)


@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n
    tl.store(out + at, tl.load(x + at, inside) + tl.load(y + at, inside), inside)


def add_case(n):
    args = {"x": normal(n), "y": normal(n, seed=1), "out": wb.out(n, np.float32), "n": n}
    return wb.Case(args, grid=lambda meta: (wb.cdiv(n, meta["BLOCK"]),), reference=lambda x, y: x + y)


@triton.heuristics({"WIDTH": lambda args: triton.next_power_of_2(args["columns"])})
@triton.jit
def softmax(x, y, row_stride, columns, WIDTH: tl.constexpr):
    row, column = tl.program_id(0), tl.arange(0, WIDTH)
    scores = tl.load(x + row * row_stride + column, column < columns, other=-float("inf"))
    weights = tl.exp(scores - tl.max(scores, 0))
    tl.store(y + row * row_stride + column, weights / tl.sum(weights, 0), column < columns)


def _softmax(scores):
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def softmax_case(rows, columns):
    x = normal((rows, columns))
    args = {"x": x, "y": wb.out(x.shape, x.dtype), "row_stride": columns, "columns": columns}
    return wb.Case(args, grid=rows, reference=lambda x: _softmax(x.astype(np.float64)))


@triton.autotune(
    configs=[
        triton.Config({"TILE_M": 64, "TILE_N": 64, "TILE_K": 32}, num_warps=4, num_stages=3),
        triton.Config({"TILE_M": 128, "TILE_N": 128, "TILE_K": 64}, num_warps=8, num_stages=3),
        triton.Config({"TILE_M": 32, "TILE_N": 64, "TILE_K": 32}, num_warps=2, num_stages=2),
    ],
    key=["m", "n", "k"],
)
@triton.heuristics({"WHOLE_K": lambda args: args["k"] % args["TILE_K"] == 0})
@triton.jit
def matmul(
    a, b, c, m, n, k, a_row, a_column, b_row, b_column,
    TILE_M: tl.constexpr, TILE_N: tl.constexpr, TILE_K: tl.constexpr, WHOLE_K: tl.constexpr,
):  # fmt: skip
    rows = tl.program_id(0) * TILE_M + tl.arange(0, TILE_M)[:, None]
    columns = tl.program_id(1) * TILE_N + tl.arange(0, TILE_N)[None, :]
    total = tl.zeros((TILE_M, TILE_N), tl.float32)
    for start in range(0, k, TILE_K):
        depth = start + tl.arange(0, TILE_K)
        left, right = rows < m, columns < n
        if not WHOLE_K:
            left, right = left & (depth[None, :] < k), right & (depth[:, None] < k)
        tile_a = tl.load(a + rows * a_row + depth[None, :] * a_column, left, other=0)
        tile_b = tl.load(b + depth[:, None] * b_row + columns * b_column, right, other=0)
        total = tl.dot(tile_a, tile_b, total)
    tl.store(c + rows * n + columns, total.to(c.dtype.element_ty), (rows < m) & (columns < n))


def matmul_case(m, n, k):
    a, b = normal((m, k), np.float16), normal((k, n), np.float16, seed=1)
    sizes = {"m": m, "n": n, "k": k, "a_row": k, "a_column": 1, "b_row": n, "b_column": 1}
    return wb.Case(
        {"a": a, "b": b, "c": wb.out((m, n), np.float16), **sizes},
        grid=lambda meta: (wb.cdiv(m, meta["TILE_M"]), wb.cdiv(n, meta["TILE_N"])),
        reference=lambda a, b: a.astype(np.float64) @ b.astype(np.float64),
        flops=2 * m * n * k,
    )


@triton.jit
def dropout(x, y, n, rate, seed, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    kept = tl.rand(seed, at) > rate
    tl.store(y + at, tl.where(kept, tl.load(x + at, at < n) / (1 - rate), 0), at < n)


def philox(seed, counters):
    """The first word of Philox 4x32 with ten rounds, as a float in [0, 1), which is what `tl.rand` draws."""
    low, zero = np.uint64(0xFFFFFFFF), np.zeros(len(counters), np.uint64)
    words, keys = [counters.astype(np.uint64), zero, zero, zero], np.array([seed & 0xFFFFFFFF, seed >> 32], np.uint64)
    for _ in range(10):
        first, second = words[0] * np.uint64(0xD2511F53), words[2] * np.uint64(0xCD9E8D57)
        words = [second >> 32 ^ words[1] ^ keys[0], second & low, first >> 32 ^ words[3] ^ keys[1], first & low]
        keys = (keys + np.array([0x9E3779B9, 0xBB67AE85], np.uint64)) & low
    signed = words[0].astype(np.uint32).view(np.int32)
    return np.where(signed < 0, ~signed, signed).astype(np.float32) * np.float32(4.6566127342e-10)


def dropout_case(n):
    args = {"x": normal(n), "y": wb.out(n, np.float32), "n": n, "rate": 0.25, "seed": 1234}

    def reference(x, rate, seed):
        return np.where(philox(seed, np.arange(n)) > rate, x.astype(np.float64) / (1 - rate), 0)

    return wb.Case(args, grid=lambda meta: (wb.cdiv(n, meta["BLOCK"]),), reference=reference)


@triton.jit
def standardised(values, inside, columns):
    centred = tl.where(inside, values - tl.sum(values, 0) / columns, 0)
    scale = tl.rsqrt(tl.sum(centred * centred, 0) / columns + 1e-5)
    return centred * scale, scale


@triton.jit
def layer_norm_backward(x, weight, dy, dx, dweight, dbias, columns, WIDTH: tl.constexpr):
    """Each row adds its share of the weight's and the bias's gradients atomically."""
    column = tl.arange(0, WIDTH)
    at, inside = tl.program_id(0) * columns + column, column < columns
    normed, scale = standardised(tl.load(x + at, inside, other=0).to(tl.float32), inside, columns)
    upstream = tl.load(dy + at, inside, other=0).to(tl.float32)
    weighted = upstream * tl.load(weight + column, inside, other=0)
    along = tl.sum(weighted, 0) + normed * tl.sum(weighted * normed, 0)
    tl.store(dx + at, (weighted - along / columns) * scale, inside)
    tl.atomic_add(dweight + column, upstream * normed, inside, sem="relaxed")
    tl.atomic_add(dbias + column, upstream, inside, sem="relaxed")


def layer_norm_case(rows, columns):
    x, dy = (normal((rows, columns), ml_dtypes.bfloat16, seed) for seed in (0, 1))
    args = {"x": x, "weight": normal(columns, seed=2), "dy": dy, "dx": wb.out(x.shape, x.dtype)}
    args |= {name: np.zeros(columns, np.float32) for name in ("dweight", "dbias")}

    def reference(x, weight, dy):
        x, dy = x.astype(np.float64), dy.astype(np.float64)
        scale = 1 / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        normed, weighted = (x - x.mean(1, keepdims=True)) * scale, dy * weight
        dx = weighted - weighted.mean(1, keepdims=True) - normed * (weighted * normed).mean(1, keepdims=True)
        return {"dx": dx * scale, "dweight": (dy * normed).sum(0), "dbias": dy.sum(0)}

    return wb.Case(
        args | {"columns": columns, "WIDTH": triton.next_power_of_2(columns)}, grid=rows, reference=reference
    )


@triton.jit
def attention(q, k, v, out, length, scale, HEAD: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr):
    """Causal, with the softmax rescaled as the keys stream by, so that no score reaches global memory."""
    first = tl.program_id(0) * QUERIES
    query, feature = first + tl.arange(0, QUERIES)[:, None], tl.arange(0, HEAD)[None, :]
    head = tl.program_id(1) * length * HEAD
    queries = tl.load(q + head + query * HEAD + feature, query < length, other=0)
    highest = tl.full((QUERIES,), -float("inf"), tl.float32)
    mass, total = tl.zeros((QUERIES,), tl.float32), tl.zeros((QUERIES, HEAD), tl.float32)
    for start in range(0, tl.minimum(first + QUERIES, length), KEYS):
        key = start + tl.arange(0, KEYS)
        at, inside = head + key[:, None] * HEAD + feature, key[:, None] < length
        scores = tl.dot(queries, tl.trans(tl.load(k + at, inside, other=0))) * scale
        scores = tl.where(key[None, :] <= query, scores, -float("inf"))
        raised = tl.maximum(highest, tl.max(scores, 1))
        weights, decay = tl.exp(scores - raised[:, None]), tl.exp(highest - raised)
        total = tl.dot(weights.to(tl.float16), tl.load(v + at, inside, other=0), total * decay[:, None])
        highest, mass = raised, mass * decay + tl.sum(weights, 1)
    tl.store(out + head + query * HEAD + feature, total / mass[:, None], query < length)


def attention_case(heads, length, width):
    q, k, v = (normal((heads, length, width), np.float16, seed) for seed in range(3))
    args = {"q": q, "k": k, "v": v, "out": wb.out(q.shape, q.dtype), "length": length, "scale": width**-0.5}

    def reference(q, k, v, scale):
        scores = q.astype(np.float64) @ k.astype(np.float64).swapaxes(1, 2) * scale
        return _softmax(np.where(np.tri(length, dtype=bool), scores, -np.inf)) @ v.astype(np.float64)

    return wb.Case(
        args | {"HEAD": width},
        grid=lambda meta: (wb.cdiv(length, meta["QUERIES"]), heads),
        reference=reference,
        flops=2 * heads * length**2 * width,
    )


# By name: the kernel, its knobs, its case, a size for the simulator and one that fills a GPU.
KERNELS = {
    "add": (add, {"BLOCK": [1024, 256], "num_warps": [4, 8]}, add_case, 3001, 1 << 24),
    "softmax": (softmax, {"num_warps": [8, 2]}, softmax_case, (9, 781), (4096, 4096)),
    "matmul": (matmul, {}, matmul_case, (70, 96, 80), (2048, 2048, 2048)),
    "dropout": (dropout, {"BLOCK": [1024, 128]}, dropout_case, 2500, 1 << 22),
    "layer_norm": (layer_norm_backward, {"num_warps": [8, 4]}, layer_norm_case, (12, 200), (2048, 4096)),
    "attention": (
        attention,
        {"QUERIES": [64, 32], "KEYS": 64, "num_stages": 2},
        attention_case,
        (2, 100, 32),
        (32, 1024, 64),
    ),
}
