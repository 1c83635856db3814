"""The verdict on a run's outputs: by the default rule, by the case's tolerance, or by its own function."""

from __future__ import annotations

import copy
import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.measure.records import Check, Element, Mismatch
from workbench.measure.verdict import custom, patterns, reruns
from workbench.measure.verdict.elements import Elements
from workbench.measure.verdict.inputs import Inputs
from workbench.measure.verdict.tolerance import Positions, arithmetic_rtol, default_rtol, finfo, is_inexact, sample
from workbench.runtime.job import Job

NOTHING_TO_MOVE = "the result depends on no array of floats"


@dataclass(frozen=True)
class Output:
    """`got` and `reference` have one shape, and so has `before`: the contents before the run, poison if `blank`.

    If they are only a sample, `sampled` has its flat positions and the shape of the whole. An output `reduces` if it
    is made from a much larger array.
    """

    name: str
    got: NDArray[Any]
    reference: NDArray[Any]
    rtol: float | None = None
    atol: float | None = None
    compare: custom.Compare | None = None
    before: NDArray[Any] | None = None
    blank: bool = False
    sampled: tuple[Positions, tuple[int, ...]] | None = None
    reduces: bool = False

    def fields(self) -> Iterator[Output]:
        """Itself, or for a struct each field."""
        if not self.got.dtype.names:
            yield self
        for field in self.got.dtype.names or ():
            before = None if self.before is None else self.before[field]
            got, reference = self.got[field], self.reference[field]
            name = f"{self.name}.{field}"
            yield from dataclasses.replace(self, name=name, got=got, reference=reference, before=before).fields()

    def index(self, position: int) -> tuple[int, ...]:
        if self.sampled is None:
            return tuple(map(int, np.unravel_index(position, self.got.shape)))
        (positions, shape), inner = self.sampled, self.got.shape[self.sampled[0].ndim :]
        outer, rest = divmod(position, math.prod(inner))
        return tuple(map(int, (*np.unravel_index(positions.flat[outer], shape), *np.unravel_index(rest, inner))))

    def unchanged(self, wrong: patterns.Mask) -> patterns.Mask:
        """For each wrong element, whether its bytes are as they were before the run."""
        if self.before is None:
            return np.zeros(np.count_nonzero(wrong), np.bool_)
        mask, raw = wrong.reshape(self.got.shape), f"V{self.got.itemsize}"
        return np.asarray(self.got.view(raw)[mask] == self.before.view(raw)[mask])


class _Array:
    """One output, or one field of it. `bound` is the tolerance that the case gave it, if any."""

    def __init__(self, output: Output) -> None:
        self.output = output
        got, at = output.got.reshape(-1), sample(output.got.size)
        untouched = output.before is not None and not output.blank and np.array_equal(got[at], output.before.flat[at])
        self.elements = Elements(got, output.reference.reshape(-1), reduces=output.reduces, untouched=untouched)
        self.bound: float | None = None
        if not self.elements.exact and (output.rtol is not None or output.atol is not None):
            rtol = default_rtol(output.got.dtype) if output.rtol is None else output.rtol
            self.bound = (output.atol or 0.0) + rtol * self.elements.largest
        self._blind = ""  # Why reruns told nothing.
        self._trusted = 0  # How many elements pass only for that reason.

    @property
    def in_doubt(self) -> bool:
        """Whether reruns could change the verdict, a warning, or much of a failure's description."""
        if self.bound is not None and self.elements.max_abs > self.bound:
            return False
        return int(np.count_nonzero(self.elements.unsettled)) > self.elements.surely_wrong

    def unaided(self, reason: str) -> _Array:
        """A copy, judged as well as it can be without reruns."""
        array = copy.copy(self)
        array.elements, array._blind = copy.copy(self.elements), reason
        array.elements.allow(self.elements.scale.blind_floor(self.elements.dtype))
        array._trusted = int(np.count_nonzero(self.elements.unsettled & ~array.elements.unsettled))
        return array

    def _figures(self, used: float | None, mismatch: Mismatch | None, *warnings: str) -> Check:
        figures = self.elements.max_abs, self.elements.rel_l2, self.elements.max_ulp
        return Check(mismatch is None, *figures, mismatch, warnings=warnings, tolerance_used=used)

    def check(self) -> Check:
        elements, name = self.elements, self.output.name
        used, at = elements.worst()
        if self.bound is not None and elements.max_abs > self.bound:
            mismatch = self.mismatch(Elements(elements.got, elements.reference, bound=self.bound))
            return self._figures(elements.max_abs / self.bound if self.bound else math.inf, mismatch)
        if self.bound is not None:
            given = {"rtol": self.output.rtol, "atol": self.output.atol}
            settings = " and ".join(f"{key}={value:g}" for key, value in given.items() if value is not None)
            warnings = []
            if used > 1:
                count = f"{np.count_nonzero(elements.wrong()):,} of its {elements.got.size:,} elements"
                warnings.append(
                    f"{name} passes only by the case's {settings}, which lets every element be off by "
                    f"{self.bound:.2g}. The default tolerance fails {count}: {self._element(at).describe(name)}."
                    + (f" Reruns could not show whether they cancel: {self._blind}." if self._blind else "")
                )
            return self._figures(elements.max_abs / self.bound if self.bound else 0.0, None, *warnings)
        if used > 1:
            mismatch = self.mismatch(elements)
            mismatch = dataclasses.replace(mismatch, reason=self._advice(mismatch))
            return self._figures(math.inf if elements.exact else used, mismatch)
        return self._figures(used, None, *self._warnings(at))

    def _warnings(self, worst: int) -> Iterator[str]:
        """Where the default rule gave the benefit of the doubt."""
        elements, name = self.elements, self.output.name
        if self._trusted:
            yield (
                f"{name} has small elements ({self._trusted:,}) that are accurate only beside its typical ones. "
                f"Reruns could not show whether they cancel: {self._blind}."
            )
        if not elements.doubtful.size:
            return
        if elements.max_abs > elements.ceiling:
            yield (
                f"{name} passes only as the rounding of terms that are far larger than any of its elements: "
                f"{self._element(worst).describe(name)}. Data that cancels less would check it more closely."
            )
        elif elements.rtol > arithmetic_rtol(elements.dtype) and elements.rel_l2 > elements.rtol / 2:
            yield (
                f"{name} is off by {elements.rel_l2:.2%} overall, and passes only as a long sum in {elements.dtype}. "
                "If the kernel computes in float32, look for a missing term."
            )

    def _advice(self, mismatch: Mismatch) -> str:
        elements, theirs = self.elements, self.elements.reference.dtype
        if not elements.exact and is_inexact(theirs):
            eps = float(finfo(theirs).eps)
            if eps > elements.rtol and elements.rel_l2 < 8 * eps:
                return f"the reference is {theirs}, too coarse to judge {elements.dtype}"
        if self._blind and self._blind != NOTHING_TO_MOVE:
            return f"reruns could not show whether this is cancellation: {self._blind}"
        close = elements.max_abs <= elements.ceiling and elements.rel_l2 < elements.rtol / 2
        if close and (not mismatch.pattern or mismatch.pattern.startswith(patterns.SMALL)):
            return f"if the formula is meant to lose its small results, rtol={elements.rtol:g} judges by the largest"
        return ""

    def _element(self, position: int) -> Element:
        got, reference = self.elements.got[position], self.elements.reference[position]
        return Element(self.output.index(position), str(got), str(reference))

    def mismatch(self, elements: Elements) -> Mismatch:
        output, wrong = self.output, elements.wrong()
        at, unchanged = int(wrong.argmax()), output.unchanged(wrong)
        first = self._element(at)
        place = "" if output.sampled else patterns.where(wrong.reshape(output.got.shape))
        alike = patterns.what(elements.got, elements.reference, wrong, int(unchanged.sum()), output.blank)
        return Mismatch(
            output.name,
            first.index,
            first.got,
            first.expected,
            allowed=elements.tolerance_at(at),
            count=unchanged.size,
            unwritten=output.blank and bool(unchanged[0]),
            size=wrong.size,
            worst=self._element(elements.worst()[1]),
            pattern="; ".join(filter(None, [place, *alike])),
        )


def _by_function(output: Output, function: custom.Compare) -> Check:
    """The function alone decides. The figures, and the elements that a failure names, are the default rule's."""
    check = worst(_Array(field).check() for field in output.fields())
    if output.got.dtype.kind == "b" and output.got.view(np.uint8).max(initial=0) > 1:
        return check  # The function would take the poison of a `wb.out` for true.
    mismatch = None
    if (objection := custom.objection(output.name, function, output.got, output.reference)) is not None:
        exactly = (_Array(dataclasses.replace(field, rtol=0)).check() for field in output.fields())
        mismatch = check.mismatch or worst(exactly).mismatch or Mismatch(output.name, (), "", "", 0.0, 0)
        mismatch = dataclasses.replace(mismatch, objection=objection, reason="")
    return dataclasses.replace(check, ok=mismatch is None, mismatch=mismatch, warnings=(), tolerance_used=None)


class Verdict:
    """`check` gives the verdict as it stands. While it is `in_doubt`, `settle` could change it."""

    def __init__(self, outputs: Iterable[Output]) -> None:
        self._parts: list[_Array | Check] = []
        for output in outputs:
            self._parts += [_by_function(output, output.compare)] if output.compare else map(_Array, output.fields())
        self._doubts = {part.output.name: part for part in self._parts if isinstance(part, _Array) and part.in_doubt}

    @property
    def in_doubt(self) -> bool:
        return bool(self._doubts)

    def settle(self, inputs: Inputs, rerun: Callable[[Job], Sequence[Output]]) -> None:
        def arrays(job: Job) -> dict[str, NDArray[Any]]:
            return {field.name: field.got.reshape(-1) for output in rerun(job) for field in output.fields()}

        for name in reruns.settle({name: array.elements for name, array in self._doubts.items()}, inputs, arrays):
            del self._doubts[name]

    def check(self, why_unsettled: str = NOTHING_TO_MOVE) -> Check:
        parts = (
            part.unaided(why_unsettled) if part in self._doubts.values() and isinstance(part, _Array) else part
            for part in self._parts
        )
        return worst(part.check() if isinstance(part, _Array) else part for part in parts)


def worst(checks: Iterable[Check]) -> Check:
    """Several checks as one: the worst of each figure, the first mismatch, and every warning."""
    first, *rest = every = list(checks)
    if not rest:
        return first
    shares = [check.tolerance_used for check in every if check.tolerance_used is not None]
    return dataclasses.replace(
        first,
        ok=all(check.ok for check in every),
        max_abs=max(check.max_abs for check in every),
        rel_l2=max(check.rel_l2 for check in every),
        max_ulp=max(check.max_ulp for check in every),
        mismatch=next((check.mismatch for check in every if check.mismatch), None),
        modelled=any(check.modelled for check in every),
        warnings=tuple(dict.fromkeys(warning for check in every for warning in check.warnings)),
        tolerance_used=max(shares) if len(shares) == len(every) else None,
    )
