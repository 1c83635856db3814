"""One toy of each kind that the workbench has an interface for. Nothing in the package knows of them."""

import array
import ast
import struct
from dataclasses import dataclass, replace

import numpy as np

from workbench import compiler
from workbench.compiler import Parameter, Request, Source
from workbench.compiler.cpp import unit
from workbench.compiler.frontends.frontend import FrontEnd, Generic
from workbench.compiler.frontends.python.abi import Abi
from workbench.compiler.frontends.python.dialect import Compiled, Dialect, Jitted
from workbench.compiler.frontends.python.restore import Restored
from workbench.compiler.frontends.python.versions import Package
from workbench.compiler.model import Stage
from workbench.compiler.toolchain import translate
from workbench.runtime.interop import ArrayLibrary, ArrayView

C_TYPES = {"float32": "float", "float64": "double"}


class Tape:
    """A vector that NumPy cannot read: it has neither a buffer nor DLPack."""

    def __init__(self, code, values):
        self.items, self.writes = array.array(code, values), 0


class Tapes(ArrayLibrary):
    tracks_writes = True

    def view(self, value):
        if not isinstance(value, Tape):
            return None
        address, length = value.items.buffer_info()
        return ArrayView((length,), (value.items.itemsize,), np.dtype(value.items.typecode), self, value, address)

    def empty(self, shape, dtype, device, stream):
        return Tape(dtype.char, [0] * shape[0])

    def mark_written(self, array):
        array.writes += 1

    def how_to_convert(self, name, dtype):
        return f"Tape({dtype.char!r}, {name}.items)"


@dataclass(frozen=True)
class Formula:
    """The kernel `formula(x, y)`, which sets y to an expression of x, for arrays of any float type."""

    text: str


class FormulaKernel(Generic):
    name, parameters = "formula", ("x", "y")

    def types_for(self, arguments, bind):
        return arguments[0].dtype.name


class Formulas(FrontEnd):
    language, syntax = "formula", "python"

    def read(self, given, knobs):
        return (Source(given.text, "formula.txt", self.language), given) if isinstance(given, Formula) else None

    def generics(self, request):
        return [FormulaKernel()]

    def build(self, request):
        dtype = request.types.get("formula", "float32")
        kind, body = C_TYPES[dtype], f"auto x = in[threadIdx.x]; out[threadIdx.x] = {request.script.text};"
        text = f'extern "C" __global__ void formula(const {kind}* in, {kind}* out) {{ {body} }}'
        built = compiler.build(Request(Source(text), request.options, request.knobs))
        stages = {"formula": {"Expanded": Stage("cpp", body, (1,))}}
        return replace(built, request=request, types={"formula": dtype}, stages=stages)

    def parameters(self, request, entry):
        dtype = np.dtype(request.types.get("formula", "float32"))
        return tuple(Parameter(name, name, "pointer", dtype, 8, const=name == "x") for name in "xy")


@dataclass(frozen=True)
class Statements:
    function: object


def statements():
    """Marks a function whose statements are also C's, as a kernel whose arguments are float arrays."""
    return Statements


def bare_pointer(strided):
    return [bytes(8)], 0


@dataclass(unsafe_hash=True)
class StatementsDialect(Dialect):
    package = Package("Toy", "toy", ("numpy",), (2, 0), (99, 0))
    decorator, modules, abi = (__name__, "statements"), (), Abi("Toy", bare_pointer)

    def read(self, value):
        return Jitted(value.function, self) if isinstance(value, Statements) else None

    def load(self):
        pass

    def decorate(self, jitted, options=None):
        return Statements(jitted.function)

    def compile(self, request, definition, signature, lto):
        restored = Restored(request)
        tree = restored.tree(restored.target(definition.name).function)
        types = zip(definition.parameters, signature.parameters, strict=True)
        listed = ", ".join(f"{C_TYPES[given.dtype.name]}* {name}" for name, given in types)
        body = "".join(f"{ast.unparse(each)};" for each in tree.body)
        text = f'extern "C" __global__ void {definition.symbol}({listed}) {{ int i = threadIdx.x; {body} }}'
        prepared = unit.prepare(Request(Source(text), request.options, request.knobs))
        return Compiled((translate.translate(prepared, "ptx"),))


STATEMENTS = StatementsDialect()


@dataclass(frozen=True)
class Span:
    """`struct { float *first, *end; }`."""

    size = 16

    def encode(self, address, strided):
        return struct.pack("<2Q", *strided.span(address))
