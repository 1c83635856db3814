"""The steps of a product, in order: the survey, the host's choice of moduli, and then each block."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from workbench.ops.ozaki import accuracy, cublas, moduli, schedule
from workbench.ops.ozaki.accuracy import Choice, Survey
from workbench.ops.ozaki.blocks import SPAN
from workbench.ops.ozaki.kernels import Target, block_of, engine_on, variants
from workbench.ops.ozaki.launchers import Launcher
from workbench.ops.ozaki.schedule import Lines, Schedule, Step
from workbench.ops.passes import Pass
from workbench.runtime import cdiv

# Entries of both factors. Beyond this a wrong guess would waste over ten times what a right one saves.
_GUESS_UP_TO = 1 << 26

_schedule = functools.lru_cache(maxsize=256)(schedule.for_product)


def main_passes(count: int | None, arch: str) -> tuple[Pass, ...]:
    """The kernels to show for `count` moduli. Their grids and arguments depend on the data, and are left out."""
    engine, wide = engine_on(arch), "_wide" if count and moduli.limbs(count) > 3 else ""
    names = "survey", "split" + wide, "multiply" if engine == "hopper" else "reduce", "rebuild" + wide
    return tuple(Pass(variants(engine)[name], 1, *block_of(name, engine), ()) for name in names)


class _Factors(NamedTuple):
    """The lowest addresses of the factors, and those of their lines' norms."""

    a: int
    b: int
    a_norms: int
    b_norms: int


class Product:
    """`a @ b` for any float64 matrices of one layout that are not empty. `c` is None if it will only choose.

    The GPU would stand idle while the host reads the survey and chooses. So once two calls in a row have chosen alike,
    the next one splits its factors by that choice meanwhile. A wrong guess is dropped, and has written only its own
    buffers.
    """

    def __init__(self, target: Target, a: Lines, b: Lines, c: Lines | None, count: int | None) -> None:
        self._target, self._a, self._b, self._c, self._count = target, a, b, c, count
        self._survey = schedule.for_survey(a, b, target.multiprocessors)
        self._may_guess = c is not None and (a.lines + b.lines) * a.length <= _GUESS_UP_TO
        self._last: Choice | None = None
        self._guess: Choice | None = None

    def run(self, launcher: Launcher, a: int, b: int, c: int | None) -> Choice:
        """Takes each matrix's lowest address; `c` must not overlap the factors. It is written unless the choice is
        native FP64, and only once all memory is taken. This waits for the survey alone."""
        survey, guess, finish = self._survey, self._guess if launcher.runs_ahead else None, None
        _memory, (tallies, a_norms, b_norms) = launcher.allocate(survey.buffers)
        factors = _Factors(a, b, a_norms, b_norms)
        launcher.launch("survey", (survey.blocks, 1, 1), (*survey.layout, survey.a_blocks, a, b, tallies))
        read_summary = launcher.summarize(survey.summaries, (*survey.layout, tallies, a_norms, b_norms))
        if guess:
            try:
                finish = self._start(launcher, guess, factors)
            except MemoryError:  # The true choice may need less.
                guess = None

        of_a, of_b = read_summary()
        choice = accuracy.choose(Survey(*of_a), Survey(*of_b), self._a.length, self._count)
        steady = self._may_guess and choice.moduli and choice == self._last
        self._last, self._guess = choice, choice if steady else None
        if choice != guess:
            finish = None  # Frees a wrong guess's memory first.
        if choice.moduli and c is not None:
            (finish or self._start(launcher, choice, factors))(c)
        return choice

    def _start(self, launcher: Launcher, choice: Choice, factors: _Factors) -> Callable[[int], None]:
        assert self._c
        target = self._target
        plan = _schedule(self._a, self._b, self._c, choice.moduli, target.engine, target.memory_cap)
        return _Blocks(launcher, target, plan, choice, factors).finish


@functools.lru_cache(maxsize=256)
def planned(target: Target, a: Lines, b: Lines, c: Lines | None, count: int | None) -> Product:
    return Product(target, a, b, c, count)


class _Blocks:
    """The work for one choice. Making it takes all the memory and splits the first block."""

    def __init__(self, launcher: Launcher, target: Target, plan: Schedule, choice: Choice, factors: _Factors) -> None:
        assert choice.moduli
        self._launch, self._target, self._steps = launcher.launch, target, plan.steps
        self._choice, self._count, self._factors = choice, choice.moduli, factors
        self._memory, (self._a, self._b, self._c, self._products) = launcher.allocate(plan.buffers)
        self._split(plan.steps[0])

    def finish(self, result: int) -> None:
        for number, step in enumerate(self._steps):
            if number:
                self._split(step)
            self._multiply(step)
            if step.rebuild_blocks:
                self._rebuild(step, result)

    def _scales(self, step: Step) -> tuple[int, float, int, float]:
        factors, choice = self._factors, self._choice
        return factors.a_norms + 8 * step.row, choice.a_bits, factors.b_norms + 8 * step.column, choice.b_bits

    def _split(self, step: Step) -> None:
        name = "split" if max(self._choice.a_bits, self._choice.b_bits) <= accuracy.NARROW_BITS else "split_wide"
        arguments = self._count, self._factors.a, self._factors.b, *self._scales(step), self._a, self._b
        self._launch(name, (step.split_blocks, 1, 1), (*step.split_layout, *arguments))

    def _multiply(self, step: Step) -> None:
        a, b, count, engine = self._a, self._b, self._count, self._target.engine
        m, n, k = step.size.m, step.size.n, step.size.k
        if engine == "hopper":
            clusters = min(self._target.multiprocessors // 2, count * (m // 256) * (n // 256))
            self._launch("multiply", (2 * clusters, 1, 1), (a, b, m, n, k // SPAN, count, step.accumulate, self._c))
            return
        if engine == "cublas":
            cublas.multiply(a, b, step.size, count, self._products)
        else:
            self._launch("multiply", (m // 32 * (n // 32), count, 1), (a, b, m, n, k, self._products))
        words = m * n // 4
        self._launch("reduce", (cdiv(words, 256), count, 1), (self._products, words, step.accumulate, self._c))

    def _rebuild(self, step: Step, result: int) -> None:
        name = "rebuild" if moduli.limbs(self._count) == 3 else "rebuild_wide"
        arguments = self._count, moduli.basis(self._count).tobytes(), self._c, *self._scales(step), result
        self._launch(name, (step.rebuild_blocks, 1, 1), (*step.rebuild_layout, *arguments))
