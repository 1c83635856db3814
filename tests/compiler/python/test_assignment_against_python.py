"""Random small functions: what the analysis reports, against what Python raises on every path through them.

Each condition and loop length is a call that the test answers, so that all paths can be taken in turn.
"""

import ast
import random
import re

import pytest

from workbench.compiler.frontends.python.undefined.assignment import undefined_reads

FUNCTIONS_A_SEED = 100
MOST_RUNS = 400
MOST_CHOICES = 12


class Writer:
    """`v` is the variable under test. With `correlated`, conditions also test parameters and flags."""

    def __init__(self, rng, correlated):
        self.rng, self.correlated = rng, correlated

    def condition(self, depth=0):
        forms = ["flip()"] * 4 + ["(v := flip())", "use(v)"]
        forms += ["p", "q", "p == q", "p != q", "flag", "i == 0"] * 2 * self.correlated
        forms += ["not {}", "({} and {})", "({} or {})", "({} if {} else {})"] * (depth < 2)
        form = self.rng.choice(forms)
        return form.format(*(self.condition(depth + 1) for _ in range(form.count("{}"))))

    def statement(self, depth, looping):
        simple = ["v = 1"] * 4 + ["use(v)"] * 3 + ["v += 1", "w, v = 1, 2", "v, w = w, v", "w = {}", "return", "pass"]
        simple += ["del v"] * (self.rng.random() < 0.3) + ["break", "continue"] * 2 * looping
        simple += ["flag = True", "flag = False", "p = not p", "q = flip()"] * self.correlated
        heads = ["if {}:"] * 5 + ["for i in range(count()):", "for i in range(2):", "while flip():", "while True:"]
        form = self.rng.choice(simple + heads * 2 * (depth < 3)).replace("{}", self.condition())
        if not form.endswith(":"):
            return [form]
        loop = not form.startswith("if")
        lines = [form, *["  tick()"] * (form == "while True:"), *self.block(depth + 1, looping or loop)]
        return lines + (
            ["else:", *self.block(depth + 1, looping)] if self.rng.random() < (0.15 if loop else 0.5) else []
        )

    def block(self, depth, looping):
        return [f"  {line}" for _ in range(self.rng.randint(1, 2)) for line in self.statement(depth, looping)]

    def function(self):
        return "\n".join(
            ["def f(p, q):", "  w = i = flag = 0", *self.block(1, False), *self.block(1, False), "  use(v)"]
        )


class TooLong(Exception):
    pass


def explore(text):
    """The lines at which some path raises, and whether every path was tried. An endless loop is cut short."""
    # Python 3.11 fuses a store with the load that opens the next line, and then blames the wrong one.
    text = re.sub(r"(?m)^( +)(?=v \+= 1|v, w =)", r"\1len; ", text)
    text = text.replace("range(2)", "range(1 + flip())")  # Of a fixed length, the analysis knows only that it is not 0.
    code, failing, pending, runs = compile(text, "<random>", "exec"), set(), [[]], 0
    while pending and runs < MOST_RUNS:
        script, taken, ticks, runs = pending.pop(), [], [], runs + 1

        def choose(options, script=script, taken=taken):
            if len(taken) >= MOST_CHOICES:
                raise TooLong
            if len(taken) >= len(script):
                pending.extend([*taken, option] for option in range(1, options))
            taken.append(script[len(taken)] if len(taken) < len(script) else 0)
            return taken[-1]

        def tick(ticks=ticks):
            ticks.append(None)
            if len(ticks) > MOST_CHOICES:
                raise TooLong

        scope = {"flip": lambda: choose(2), "count": lambda: choose(3), "use": lambda _: choose(2), "tick": tick}
        exec(code, scope)
        try:
            scope["f"](*((choose(2), choose(2)) if re.search(r"\b[pq]\b", text.partition("\n")[2]) else (0, 0)))
        except UnboundLocalError as error:
            failing.add(error.__traceback__.tb_next.tb_lineno)
        except TooLong:
            pass
    return failing, not pending


def cases(seed, correlated):
    writer = Writer(random.Random(seed), correlated)
    while True:
        text = writer.function()
        if "v" in compile(text, "<random>", "exec").co_consts[0].co_varnames:
            yield text, {finding.read.lineno for finding in undefined_reads(ast.parse(text).body[0], {})}


@pytest.mark.parametrize("seed", range(5))
def test_it_reports_exactly_the_reads_that_python_can_fail(seed):
    clean = flagged = 0
    for (text, reported), _ in zip(cases(seed, correlated=False), range(FUNCTIONS_A_SEED), strict=False):
        failing, complete = explore(text)
        assert failing <= reported, f"missed:\n{text}"
        if complete:
            assert reported == failing, f"false alarm:\n{text}"
            clean, flagged = clean + (not failing), flagged + bool(failing)
    assert min(clean, flagged) > FUNCTIONS_A_SEED // 10


@pytest.mark.parametrize("seed", range(5))
def test_what_it_learns_from_conditions_never_hides_a_failure(seed):
    failures = 0
    for (text, reported), _ in zip(cases(seed, correlated=True), range(FUNCTIONS_A_SEED), strict=False):
        failing, _ = explore(text)
        assert failing <= reported, f"missed:\n{text}"
        failures += bool(failing)
    assert failures > FUNCTIONS_A_SEED // 10
