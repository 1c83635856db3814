"""Comparison and selection."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from workbench.simulator.decoding.decoder import Decoder, decodes
from workbench.simulator.instructions import rounding
from workbench.simulator.instructions.floating import Function, flushed
from workbench.simulator.machine.threads import Step, Threads
from workbench.simulator.values import DTYPES, FLOATING, LOGIC, Array, bits_of, join, split, uniform

_TESTS: dict[str, Function] = {
    "eq": np.equal,
    "ne": lambda a, b: (a < b) | (a > b) if a.dtype.kind == "f" else a != b,
    **dict.fromkeys(("lt", "lo"), np.less),
    **dict.fromkeys(("le", "ls"), np.less_equal),
    **dict.fromkeys(("gt", "hi"), np.greater),
    **dict.fromkeys(("ge", "hs"), np.greater_equal),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "nan": lambda a, b: np.isnan(a) | np.isnan(b),
}


def _comparison(d: Decoder, name: str, complement: bool) -> Callable[[Threads], list[Array]]:
    """Gives a result for each half of a packed type; else one, and with `complement` its opposite too."""
    test, single, flush = _TESTS[d.need(*_TESTS)], name.removesuffix("x2"), d.flag("ftz")
    first, second = d.source(1, name), d.source(2, name)
    combination = d.take(*LOGIC)
    other = d.source(3, "pred") if combination else None

    def number(value: Array) -> Array:
        value = flushed(value, single) if flush else value
        return rounding.widen(value, single) if single == "bf16" else value

    def compare(threads: Threads) -> list[Array]:
        a, b = first(threads), second(threads)
        if single != name:
            results = list(test(number(split(a, DTYPES[single])), number(split(b, DTYPES[single]))).T)
        else:
            results = [test(number(a), number(b))]
            if complement:
                results.append(~results[0])
        return [LOGIC[combination](r, other(threads)) for r in results] if combination and other else results

    return compare


@decodes("setp")
def _set_predicate(d: Decoder) -> Step:
    writers = d.targets(0, "pred")
    compare = _comparison(d, d.type(), len(writers) > 1)

    def run(threads: Threads) -> None:
        for write, result in zip(writers, compare(threads), strict=False):
            write(threads, result)

    return run


@decodes("set")
def _set(d: Decoder) -> Step:
    result, name = d.type(), d.type()
    compare, write = _comparison(d, name, False), d.target(0, result)
    if result in FLOATING:
        true = bits_of(rounding.narrow(np.ones(1), result.removesuffix("x2")))
    else:
        true = uniform(-1, DTYPES["u16" if name.endswith("x2") else f"u{result[1:]}"])
    return lambda threads: write(threads, join([true * each for each in compare(threads)]).view(DTYPES[result]))


def _choose(a: Array, b: Array, first: Array) -> Array:
    return (a if first[0] else b) if len(first) == 1 else np.where(first, a, b)


@decodes("selp")
def _select(d: Decoder) -> Step:
    name = d.type()
    return d.compute(_choose, name, name, name, "pred")


@decodes("slct")
def _select_by_sign(d: Decoder) -> Step:
    name, tested, flush = d.type(), d.type(), d.flag("ftz")
    return d.compute(lambda a, b, c: _choose(a, b, (flushed(c, tested) if flush else c) >= 0), name, name, name, tested)
