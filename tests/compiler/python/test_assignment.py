"""The analysis alone. In each example, the reads that must be reported are marked with `# !`."""

import ast
import textwrap

import numpy as np
import pytest

from workbench.compiler.frontends.python.undefined.assignment import undefined_reads


class Opaque:
    """Like `cuda.laneid`: an object here, and a number in the kernel."""


GLOBALS = {"ON": True, "OFF": False, "TILE": 4, "NONE": 0, "np": np, "T": np.float32, "lane_object": Opaque()}

EXAMPLES = {
    "one branch": "if a == 0:\n v = 1\nuse(v) # !",
    "both branches": "if a:\n v = 1\nelse:\n v = 2\nuse(v)",
    "elif without else": "if a:\n v = 1\nelif b:\n v = 2\nuse(v) # !",
    "other branch returns": "if a:\n v = 1\nelse:\n return\nuse(v)",
    "other branch raises": "if a:\n v = 1\nelse:\n raise ValueError\nuse(v)",
    "return in the wrong branch": "if a:\n v = 1\n return\nuse(v) # !",
    "read first": "use(v) # !\nv = 1",
    "shadowed global": "if a:\n TILE = 1\nuse(TILE) # !",
    "parameter": "if b:\n a = 1\nuse(a)",
    "loop that may not run": "for i in range(a):\n v = i\nuse(v) # !",
    "loop variable": "for i in range(a):\n pass\nuse(i) # !",
    "loop of literal length": "for i in range(4):\n v = i\nuse(v, i)",
    "loop of a knob's length": "for i in range(1, TILE // 2):\n v = i\nuse(v)",
    "loop over the block": "for i in range(cuda.blockDim.x):\n v = i\nuse(v)",
    "loop of no length": "for i in range(NONE):\n v = i\nuse(v) # !",
    "loop over a tuple": "for i in (a, b):\n v = i\nuse(v)",
    "from the last pass": "for i in range(4):\n use(v) # !\n v = i",
    "set on the first pass": "for i in range(a):\n if i == 0:\n  v = 0\n v += i",
    "read after the first pass": "for i in range(a):\n if i > 0:\n  use(v)\n v = i",
    "while": "while a:\n v = 1\n a -= 1\nuse(v) # !",
    "while that must run": "n = 16\nwhile n > 0:\n v = n\n n //= 2\nuse(v)",
    "while True": "while True:\n v = f()\n if v:\n  break\nuse(v)",
    "break": "for i in range(4):\n if f():\n  break\n v = i\nuse(v) # !",
    "continue": "for i in range(4):\n if f():\n  continue\n v = i\nuse(v) # !",
    "continue past the read too": "for i in range(a):\n if f():\n  v = 1\n else:\n  continue\n use(v)",
    "for else": "for i in range(a):\n if f():\n  v = i\n  break\nelse:\n v = -1\nuse(v)",
    "break past else": "for i in range(a):\n if f():\n  break\nelse:\n v = -1\nuse(v) # !",
    "found flag": "found = False\nfor i in range(a):\n if f():\n  v = i\n  found = True\nif found:\n use(v)",
    "flag set without it": "found = False\nfor i in range(a):\n found = True\nif f():\n v = 1\nif found:\n use(v) # !",
    "augmented": "if a:\n v = 0\nv += 1 # !",
    "augmented element": "if a:\n v = b\nv[0] += 1 # !",
    "index of a store": "if a:\n i = 0\nb[i] = 1 # !",
    "tuple": "if a:\n u, v = f()\nelse:\n u = 0\nuse(u)\nuse(v) # !",
    "nested tuple": "(u, [v, *w]) = f()\nuse(u, v, w)",
    "swap": "u = 1\nu, v = v, u # !",
    "annotation alone": "v: int\nuse(v) # !",
    "and": "if a and (v := f()):\n use(v)\nelse:\n use(v) # !",
    "or": "if a or (v := f()):\n use(v) # !\nelse:\n use(v)",
    "not": "if not (a and (v := f())):\n return\nuse(v)",
    "guarded read": "if a:\n v = 1\nuse(a and v)",
    "wrongly guarded read": "if a:\n v = 1\nuse(a or v) # !",
    "conditional expression": "if a:\n v = 1\nuse(v if a else 0)\nuse(v if b else 0) # !",
    "chained comparison": "use(a < b < (v := f()))\nuse(v) # !",
    "the same test twice": "if a < b.shape[0]:\n v = 1\nsync()\nif a < b.shape[0]:\n use(v)",
    "the opposite test": "if a == b:\n v = 1\nif a != b:\n v = 2\nuse(v)",
    "a NaN fails both": "if a < b:\n v = 1\nif a >= b:\n v = 2\nuse(v) # !",
    "the test's variable moved": "if a < b:\n v = 1\na -= 1\nif a < b:\n use(v) # !",
    "a test of memory": "if a[0]:\n v = 1\nsync()\nif a[0]:\n use(v) # !",
    "knob on": "if ON:\n v = 1\nuse(v)",
    "knob off": "if OFF:\n v = 1\nuse(v) # !",
    "dead read": "if a:\n v = 1\nif OFF:\n use(v)",
    "type knob": "if T is np.float32:\n v = 1\nuse(v)",
    "a device value is no constant": "if lane_object != 0:\n v = 1\nuse(v) # !",
    "del": "v = 1\nif a:\n del v\nuse(v) # !",
    "assert": "if a:\n v = 1\nassert a\nuse(v)",
    "comprehension": "use([v for v in a])\nif b:\n v = 1\nuse([v for w in a]) # !",
    "try": "try:\n v = f()\nexcept Exception:\n pass\nuse(v) # !",
    "match": "match a:\n case 0:\n  v = 1\n case _:\n  v = 2\nuse(v)\nmatch a:\n case 0:\n  u = 1\nuse(u) # !",
    "inner function": "def inner(c):\n if c:\n  w = 1\n return w # !\ninner(a)",
    "closure": "def inner():\n return v # !\nif a:\n v = 1\ninner()",
    "closure called in time": "def inner():\n return v\nv = 1\ninner()",
}


def analyse(body):
    text = "def kernel(a, b):\n" + textwrap.indent(body, " ")
    return text.split("\n"), undefined_reads(ast.parse(text).body[0], GLOBALS)


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name):
    lines, findings = analyse(EXAMPLES[name])
    assert [finding.read.lineno for finding in findings] == [n for n, line in enumerate(lines, 1) if "# !" in line]


def test_the_path_keeps_the_turns_that_matter():
    _, (finding,) = analyse("if b:\n f()\nfor i in range(4):\n if a[i] < 0:\n  break\n v = i\nuse(v)")
    assert finding.assignments == (7,)
    assert [(step.line, step.text) for step in finding.path] == [
        (4, "its first pass"),
        (5, "`a[i] < 0` is true"),
        (6, "leaves the loop"),
    ]


def test_a_deep_nest_of_loops_is_no_trouble():
    nest = "".join(f"{' ' * depth}for i{depth} in range(a):\n" for depth in range(18))
    _, findings = analyse(f"{nest}{' ' * 18}v = 1\nw = v")
    assert [finding.read.id for finding in findings] == ["v"]
