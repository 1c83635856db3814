"""Branches, calls and barriers."""

from __future__ import annotations

import numpy as np

from workbench import ptx
from workbench.simulator.decoding.control_flow import Await, Barrier, Call, Collective, Jump, Leave
from workbench.simulator.decoding.decoder import Decoder, decodes
from workbench.simulator.decoding.symbol_table import Register
from workbench.simulator.faults import Fault, Unsupported
from workbench.simulator.machine.cluster import Clusters
from workbench.simulator.machine.threads import ControlOp, Reader, Step, Threads
from workbench.simulator.values import Array


@decodes("bra")
def _branch(d: Decoder) -> Jump:
    d.flag("uni")
    return Jump((d.symbols.label(d.name(0)),))


@decodes("brx")
def _indexed_branch(d: Decoder) -> Jump:
    d.ignore("idx", "uni")
    return Jump(d.symbols.label_list(d.name(1)), d.source(0, "u32"))


def _argument(d: Decoder, operand: ptx.Operand) -> Reader:
    place = d.symbols.find(d.name(operand))
    if place is None or isinstance(place, Register):
        raise Unsupported("an argument in a register")
    return place


@decodes("call")
def _call(d: Decoder) -> Call:
    d.flag("uni")
    target = next(operand for operand in d.operands if not isinstance(operand, ptx.Group))
    lists = [operand for operand in d.operands if isinstance(operand, ptx.Group)]
    return Call(d.source(target, "u64"), tuple(_argument(d, item) for group in lists for item in group.items))


@decodes("ret", "exit")
def _leave(d: Decoder) -> Leave:
    d.flag("uni")
    return Leave(thread=d.opcode == "exit")


@decodes("trap", "brkpt")
def _trap(d: Decoder) -> Step:
    """`__trap()` is inline assembly. Any other trap is the optimiser's."""
    text, at = d.symbols.image.module.text, d.op.instruction.span.start if d.op.instruction else 0
    written = text.rfind("// begin inline asm", 0, at) > text.rfind("// end inline asm", 0, at)

    def run(threads: Threads) -> None:
        cooperative = any("%envreg" in name for name in threads.batch.specials) and not threads.batch.launch.cooperative
        hint = " To synchronise a grid, launch with cooperative=True." if cooperative else ""
        if not written:
            hint += (
                " The compiler puts one in place of code that is sure to be undefined, such as an access through a "
                "null pointer. Compile with debug=True to see which."
            )
        raise Fault(threads.group.ids[0], f"the kernel executed a trap instruction.{hint}")

    return run


@decodes("nanosleep")
def _sleep(d: Decoder) -> Step:
    d.need("u32")

    def run(threads: Threads) -> None:
        threads.batch.polled = True

    return run


def _reducing_barrier(d: Decoder, aligned: bool) -> Barrier:
    kind, name = d.need("popc", "and", "or"), d.type()
    write = d.target(0, name)

    def receive(threads: Threads, votes: Array, arrived: Array) -> None:
        write(threads, np.asarray(votes == arrived) if kind == "and" else votes)

    count = d.source(2, "u32") if len(d.operands) == 4 else None
    return Barrier(d.source(1, "u32"), count, aligned, send=d.source(d.operands[-1], "pred"), receive=receive)


def _clusters(threads: Threads) -> Clusters:
    assert threads.batch.clusters
    return threads.batch.clusters


def _cluster_barrier(d: Decoder) -> Step | Await:
    releases = d.take("release", "acquire", "relaxed") != "relaxed"
    if d.need("arrive", "wait") == "arrive":
        return lambda threads: _clusters(threads).arrive(threads.group, releases)
    never = "divergent barrier: it waits for the whole cluster, and some of the cluster's threads never arrive."
    return Await(
        lambda threads: _clusters(threads).ready(threads.group),
        lambda threads: _clusters(threads).wait(threads.group),
        lambda threads: Fault(threads.group.ids[0], never),
    )


@decodes("bar", "barrier")
def _barrier(d: Decoder) -> Step | ControlOp:
    if d.flag("warp"):
        d.need("sync")
        return Collective(d.source(0, "u32"), None, lambda threads, sent: None)
    aligned = d.flag("aligned") or d.opcode == "bar"
    if d.flag("cluster"):
        return _cluster_barrier(d)
    d.flag("cta")
    kind = d.need("sync", "arrive", "red")
    if kind == "red":
        return _reducing_barrier(d, aligned)
    count = d.source(1, "u32") if len(d.operands) > 1 else None
    return Barrier(d.source(0, "u32"), count, aligned, waits=kind == "sync")
