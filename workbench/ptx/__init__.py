"""The one PTX parser, for the viewer, the linker, the bounds check and the simulator."""

from workbench.ptx.parser import PtxError, parse
from workbench.ptx.tree import (
    TYPE_BYTES,
    Address,
    Constant,
    Directive,
    Float,
    Function,
    Group,
    Instruction,
    Integer,
    Label,
    Location,
    Module,
    Name,
    Operand,
    Pair,
    Reference,
    Scope,
    Span,
    Statement,
    Variable,
    Vector,
    members,
)
