"""Moving data: between registers, and to and from memory."""

from __future__ import annotations

import numpy as np

from workbench import ptx
from workbench.compiler.bounds.message import Verb
from workbench.simulator.access import Access, Trait
from workbench.simulator.decoding.decoder import Decoder, decodes
from workbench.simulator.faults import Unsupported
from workbench.simulator.machine import undefined
from workbench.simulator.machine.load_store import load_marked, store
from workbench.simulator.machine.threads import Step, Threads, nothing
from workbench.simulator.memory import addresses
from workbench.simulator.races.ordering import FAR, NEAR
from workbench.simulator.values import DTYPES, Array, bits_of, columns, join, split

SCOPES = {"cta": Trait.BLOCK_SCOPE, "cluster": Trait.CLUSTER_SCOPE, "gpu": 0, "sys": 0}
# Code from before CUDA's memory model has no way to say "acquire". Its volatile reads and atomics count as that.
ORDERS = {
    "volatile": Trait.VOLATILE | Trait.ACQUIRES,
    "mmio": 0,
    "relaxed": 0,
    "acquire": Trait.ACQUIRES,
    "release": Trait.RELEASES,
    "acq_rel": Trait.ACQUIRES | Trait.RELEASES,
}
CACHE_HINTS = ("L1::", "L2::")

_SPACES = (
    "global",
    "shared",
    "shared::cta",
    "shared::cluster",
    "local",
    "const",
    "param",
    "param::entry",
    "param::func",
)
_SLOTS = {"shared": addresses.SHARED_SLOT, "local": addresses.LOCAL_SLOT, "param": addresses.PARAMETER_SLOT}


def space_of(d: Decoder) -> str | None:
    space = d.take(*_SPACES)
    return space and space.partition("::")[0]


def bit_type(name: str) -> str:
    return f"b{8 * DTYPES[name].itemsize}"


@decodes("mov")
def _move(d: Decoder) -> Step:
    name = d.type()
    targets, sources = d.items(0), d.items(1)
    if len(targets) == len(sources) == 1:
        write, read = d.target(targets[0], name), d.source(sources[0], name)
        return lambda threads: write(threads, read(threads))
    field = f"b{8 * DTYPES[name].itemsize // max(len(targets), len(sources))}"
    if field not in DTYPES or min(len(targets), len(sources)) > 1:
        raise Unsupported("these operands")
    if len(sources) > 1:
        write, readers = d.target(0, bit_type(name)), d.sources(1, field)
        return lambda threads: write(threads, join([read(threads) for read in readers]))
    writers, read = d.targets(0, field), d.source(1, name)

    def unpack(threads: Threads) -> None:
        for write, value in zip(writers, split(read(threads), DTYPES[field]).T, strict=True):
            write(threads, value)

    return unpack


@decodes("cvta")
def _convert_address(d: Decoder) -> Step:
    """Only shared memory has addresses of its own here."""
    inward, space, name = d.flag("to"), space_of(d), d.need("u64")
    if (start := addresses.SHORT_POINTERS.get(space)) and not inward:
        return d.compute(lambda a: np.where(a >> 32 == 0, a + start, a), name, name)
    if space != "shared":
        return d.compute(lambda address: address, name, name)
    return d.compute(lambda a: a - addresses.SHARED if inward else (a & 0xFFFFFFFF) + addresses.SHARED, name, name)


@decodes("isspacep")
def _is_in_space(d: Decoder) -> Step:
    space = space_of(d)
    write, read = d.target(0, "pred"), d.source(1, "u64")

    def run(threads: Threads) -> None:
        slots = read(threads) >> addresses.SLOT_BITS
        constant = [slot for slot, v in threads.batch.run.image.variables.items() if v.space == "const"]
        if space == "global":
            write(threads, ~np.isin(slots, [addresses.SHARED_SLOT, addresses.LOCAL_SLOT, *constant]))
        else:
            write(threads, np.isin(slots, constant if space == "const" else _SLOTS[space or ""]))

    return run


@decodes("mapa")
def _address_in_peer(d: Decoder) -> Step:
    space_of(d)
    name, ranks = d.type(), 31 << addresses.PEER_SHIFT
    if addresses.shared_base(max(d.symbols.image.shared, default=0)) & ranks:
        raise Unsupported("so many shared arrays in one module")
    return d.compute(
        lambda a, rank: a - (a & ranks) + ((rank + 1).astype(a.dtype) << addresses.PEER_SHIFT), name, name, "u32"
    )


def strong_traits(d: Decoder, default: int | None) -> int:
    """From the ordering and the scope. With no ordering the access has the `default` traits, or is weak for None."""
    order, scope = d.take(*ORDERS), SCOPES[d.take(*SCOPES) or "gpu"]
    traits = ORDERS[order] if order else default
    return 0 if traits is None else Trait.STRONG | traits | scope


def _access(d: Decoder, verb: Verb, default: int | None = None) -> tuple[Access, str]:
    """The access, and the type of its elements."""
    traits = strong_traits(d, default)
    space, name, count = space_of(d), d.type(), int((d.take("v2", "v4", "v8") or "v1")[1])
    d.ignore("weak", "relaxed", "nc", "ca", "cs", "lu", "wb", "wt", *CACHE_HINTS)
    return Access(verb, space, DTYPES[bit_type(name)], count, traits), name


@decodes("ld", "ldu")
def _load(d: Decoder) -> Step:
    access, name = _access(d, "reads", ORDERS["volatile"] if d.take("cv", "cg") == "cv" else None)
    writers, dtype = d.targets(0, name), DTYPES[name]
    uses = [d.is_used(item) for item in d.items(0)] if access.count > 1 else []
    base, offset = d.address(1, access.space)
    if len(writers) != access.count:
        raise Unsupported("a vector register")

    def assign(threads: Threads, bits: Array) -> None:
        loaded = bits.view(dtype)
        for write, value in zip(writers, np.ascontiguousarray(loaded.T) if uses else [loaded], strict=True):
            write(threads, value)

    def run(threads: Threads) -> None:
        if access.strong:
            threads.batch.polled = True
            threads.batch.ordering.note_poll(threads.group)
        values, marks = load_marked(threads, access, base(threads), offset, [used() for used in uses])
        assign(threads, values)
        if marks:
            undefined.loaded(threads, marks, assign)

    return run


@decodes("st")
def _store(d: Decoder) -> Step:
    d.take("cg")
    access, name = _access(d, "writes")
    readers = [d.source(ptx.Integer(0) if item == ptx.Name("_") else item, name) for item in d.items(1)]
    data, (base, offset) = set(d.op.reads), d.address(0, access.space)
    if len(readers) != access.count or (ptx.Name("_") in d.items(1) and access.space != "param"):
        raise Unsupported("these operands")
    d.op.stores = access.space not in ("param", "local")

    def rows(threads: Threads) -> Array:
        values = [bits_of(read(threads)) for read in readers]
        return columns(values) if len(values) > 1 else values[0]

    def run(threads: Threads) -> None:
        if access.strong:
            threads.batch.ordering.note_signal(threads.group)
        store(threads, access, base(threads), offset, rows(threads), undefined.stored(threads, data, rows))

    return run


@decodes("membar", "fence")
def _fence(d: Decoder) -> Step:
    """Every access takes effect at once here, so a fence only tells the race detector what the code intends."""
    words = set(d.modifiers)
    d.modifiers.clear()
    scope, of_proxy = NEAR if words & {"cta", "cluster"} else FAR, any(word.startswith("proxy") for word in words)

    def run(threads: Threads) -> None:
        ordering, group = threads.batch.ordering, threads.group
        threads.batch.polled = True
        ordering.note_signal(group)
        if of_proxy:
            ordering.proxy_fenced[group.blocks] = ordering.now
        else:
            ordering.fence(group, scope, releases="acquire" not in words, acquires="release" not in words)

    return run


@decodes("prefetch", "prefetchu", "applypriority", "discard", "pmevent", "griddepcontrol")
def _hint(d: Decoder) -> Step:
    d.modifiers.clear()
    return nothing


@decodes("createpolicy")
def _cache_policy(d: Decoder) -> Step:
    d.modifiers.clear()
    write = d.target(0, "b64")
    return lambda threads: write(threads, np.zeros(1, np.uint64))
