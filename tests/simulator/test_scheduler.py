"""Seeded random programs full of divergent control flow, each written in both C++ and Python."""

import random

import numpy as np
import pytest

import workbench as wb

NAMES = "abcd"
THREADS, PROGRAMS = 150, 6


class Author:
    """Each method gives (C++, Python); statements are lists of such lines."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.loops = 0

    def value(self):
        x, y = self.random.choices(NAMES, k=2)
        forms = [f"{x} * 5 + {y}", f"{x} ^ {y} >> 3", f"{x} + {self.random.randrange(99)}", f"({x} & 255) * {y}", "7"]
        return self.random.choice(forms)

    def condition(self):
        x, y = self.random.choices(NAMES, k=2)
        return self.random.choice([f"({x} >> 2 & 1) == 0", f"{x} % 7 > 0", f"{x} % 9 == 0", f"{x} < {y}"])

    def block(self, depth, exits, callee):
        return [line for _ in range(self.random.randint(2, 3)) for line in self.statement(depth, exits, callee)]

    def nested(self, head, body):
        return [head, *((c, f" {python}") for c, python in body), ("}", "")]

    def statement(self, depth, exits, callee):
        kind, name = self.random.choice(["set", "exit", "call", *["if", "loop"] * depth]), self.random.choice(NAMES)
        test = self.condition()
        if kind == "if":
            first, second = (self.block(depth - 1, exits, callee) for _ in range(2))
            return self.nested((f"if ({test}) {{", f"if {test}:"), first) + self.nested(("else {", "else:"), second)
        if kind == "loop":
            self.loops += 1
            i, body = f"i{self.loops}", self.block(depth - 1, ["break", "continue", *exits[-1:]], callee)
            head = f"for (unsigned {i} = {name} % 5; {i}; --{i}) {{", f"for {i} in range({name} % 5, 0, -1):"
            return self.nested(head, [(f"{name} += {i};", f"{name} = ({name} + {i}) % 2**32"), *body])
        if kind == "exit":
            word = self.random.choice(exits)
            return [(f"if ({test}) {word};", f"if {test}: {word}")]
        value = f"{callee}(d, c, b, a)" if kind == "call" and callee else self.value()
        return [(f"{name} = {value};", f"{name} = ({value}) % 2**32")]

    def function(self, name, qualifier, depth, callee=None):
        head = f"__device__ {qualifier} unsigned {name}(unsigned a, unsigned b, unsigned c, unsigned d) {{"
        result = "return a ^ b >> 1 ^ c >> 2 ^ d >> 3"
        body = [*self.block(depth, ["return a ^ c"], callee), (f"{result};", result)]
        return self.nested((head, f"def {name}(a, b, c, d):"), body)


@pytest.mark.parametrize(("seed", "options"), [(0, {}), (1, {"arch": "sm_120"}), (2, {"debug": True})])
def test_threads_compute_what_each_would_alone(seed, options):
    author, lines = Author(seed), []
    for n in range(PROGRAMS):
        lines += author.function(f"inner{n}", "__noinline__", 1) + author.function(f"outer{n}", "", 3, f"inner{n}")
        kernel = f"__global__ void k{n}(const uint4* x, unsigned* y) {{ int i = blockIdx.x * 50 + threadIdx.x;"
        lines.append((f"{kernel} y[i] = outer{n}(x[i].x, x[i].y, x[i].z, x[i].w); }}", ""))
    c_text, python_text = ("\n".join(column) for column in zip(*lines, strict=True))
    module, functions = wb.compile(c_text, device="sim", isolate="never", cuda_jit_opt_level=0, **options), {}
    exec(python_text, functions)
    x, y = np.random.default_rng(seed).integers(0, 2**32, (THREADS, 4), np.uint32), np.zeros(THREADS, np.uint32)
    for n in range(PROGRAMS):
        module[f"k{n}"][THREADS // 50, 50](x, y)
        assert y.tolist() == [functions[f"outer{n}"](*row) for row in x.tolist()]
