"""What to try for each kind of finding, in the terms of the kernel's own language."""

from __future__ import annotations

from workbench.compiler.model import Build, Entry

# A topic is a kind of finding, or a kind and its cause. Each has a text for any language, under "", and may have
# others by the name of a compiler. The words in braces are from `_TERMS`.
_ADVICE = {
    "uncoalesced": {
        "": "Make neighbouring threads ({thread}) touch neighbouring elements. If the loads and the stores need "
        "different orders, as in a transpose, pass a tile through {shared}.",
        "Triton": "Make one axis of the block of pointers contiguous in memory, and long enough to fill 32 bytes. If "
        "it is, make its length and its mask's bound multiples of 16, without which Triton moves a thread's "
        "elements one at a time. To read along one axis and write along another, use a 2-D block.",
    },
    "bank_conflicts": {
        "": "Pad each row of the shared array by one element, as in {padded}, or index it so that neighbouring threads "
        "touch neighbouring words.",
        "Triton": "Triton lays out shared memory itself. Try other block sizes or num_warps.",
    },
    "spills": {
        "": "Keep fewer values alive at once, by unrolling less or giving each thread less work, or raise {registers}.",
        "Triton": "Use smaller blocks or more num_warps, so that each thread holds fewer values, or raise maxnreg.",
    },
    "spills.array": {
        "": "An array stays in registers only if every index is known when compiling. Unroll the loops that index it, "
        "or move it to {shared}.",
    },
    "fp64": {
        "": "If float32 is enough, write constants as 0.5f, and call sqrtf, expf and the like.",
        "Numba": "Python's floats are float64, and so is float32 with an integer. If float32 is enough, write "
        "constants as float32(0.5), and start sums from float32(0).",
        "CuPy": "If float32 is enough, pass float32 arrays and scalars, and write constants as cupy.float32(0.5).",
        "Triton": "If float32 is enough, pass float32 tensors, or convert with .to(tl.float32) after the load.",
    },
    "divergence": {
        "": "A warp runs each side of a branch in turn. Arrange the work so that its 32 threads take the same "
        "side and loop equally often: branch on {thread} / 32, or sort the items by kind.",
        "Triton": "Give each program a block that fills its warps, or lower num_warps.",
    },
    "divergence.block": {"": "Use a block whose size is a multiple of 32."},
    "atomics": {
        "": "Combine values first, within the warp by {shuffle} or within the block in {shared}, and issue one atomic "
        "for each block.",
        "Triton": "Reduce within the program first, with tl.sum or tl.histogram, and issue one atomic for each result.",
    },
    "atomics.shared": {
        "": "Combine values first, in a register or by {shuffle}, or give each warp its own copy of the counters.",
    },
    "reread": {
        "": "Keep what is used again in registers or {shared}, or merge the passes over it.",
        "Triton": "Load each block once and keep it, or merge the loops that load it.",
    },
    "reread.cache": {
        "": "Load a tile once into {shared}, and have each thread compute several results from values that it holds in "
        "registers.",
        "Triton": "Use larger blocks, so that each value that is loaded serves more results.",
    },
    "occupancy.registers": {
        "": "Lower {registers}, or use a block size that divides the register file better.",
        "Triton": "Use smaller blocks, or set maxnreg.",
    },
    "occupancy.shared memory": {
        "": "Use less shared memory for each block, or more threads with the same amount.",
        "Triton": "Use smaller blocks or fewer num_stages, or more num_warps.",
    },
    "occupancy.blocks": {"": "Use blocks of 128 or 256 threads.", "Triton": "Use larger blocks, and more num_warps."},
    "occupancy.threads": {"": "Use blocks of 128 or 256 threads.", "Triton": "Set num_warps to 4 or 8."},
    "occupancy.uneven": {"": "Spread the work evenly over warps and blocks, so that none runs on alone."},
    "small_grid": {
        "": "Split the work over more blocks, so that each multiprocessor gets several.",
        "Triton": "Split the work over more programs, so that each multiprocessor gets several.",
    },
    "barrier": {
        "": "Use smaller blocks, in which each thread takes several elements, spread the work before {barrier} evenly "
        "over the warps, or synchronise less often. Within one warp, {shuffle} needs no barrier.",
        "Triton": "Reductions and changes of layout synchronise the warps. Move them out of the loop, or lower "
        "num_warps.",
    },
    # For a kernel with no finding that is still short of its ceiling.
    "further.loads": {
        "": "To go further, keep more bytes in flight: have each thread load several elements before it uses any.",
        "Triton": "To go further, keep more bytes in flight, with larger blocks or more num_stages.",
    },
    "further.shared": {
        "": "To go further, load and store less: keep values in registers, and compute several results from each.",
        "Triton": "To go further, use larger blocks, so that each value that is loaded serves more results.",
    },
    "further.compute": {"": "To go further, it must execute fewer instructions."},
}

_TERMS = {
    "": {
        "thread": "threadIdx.x",
        "shared": "__shared__ memory",
        "padded": "tile[32][33]",
        "registers": "the limit on registers (__launch_bounds__, gpu_max_reg)",
        "shuffle": "__shfl_down_sync",
        "barrier": "__syncthreads()",
    },
    "Numba": {
        "thread": "cuda.threadIdx.x",
        "shared": "a cuda.shared.array",
        "padded": "cuda.shared.array((32, 33), float32)",
        "registers": "gpu_max_reg",
        "shuffle": "cuda.shfl_down_sync",
        "barrier": "cuda.syncthreads()",
    },
    "CuPy": {
        "thread": "jit.threadIdx.x",
        "shared": "jit.shared_memory",
        "padded": "tile[row * 33 + column]",
        "registers": "gpu_max_reg",
        "shuffle": "jit.shfl_down_sync",
        "barrier": "jit.syncthreads()",
    },
}


def language_of(build: Build, entry: Entry) -> str:
    """ "Triton", "Numba" or "CuPy"; "" for CUDA C++ and any other."""
    definitions = getattr(build.request.script, "kernels", ())
    return next((str(each.dialect.package.name) for each in definitions if each.name == entry.name), "")


def advice(topic: str, language: str) -> str:
    texts = _ADVICE[topic]
    return texts.get(language, texts[""]).format_map(_TERMS.get(language, _TERMS[""]))
