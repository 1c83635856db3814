"""Between Triton's values, which may be types, functions or text, and a knob's."""

from __future__ import annotations

import re
from typing import Any

from workbench.compiler.frontends.python.script import Script
from workbench.compiler.frontends.python.signature import dtype_named
from workbench.compiler.frontends.python.triton import arguments
from workbench.compiler.frontends.python.triton.arguments import Word
from workbench.compiler.knobs import knob_value
from workbench.compiler.model import KnobValue
from workbench.errors import OptionError

_NO_VALUE = "None"


def as_knob(name: str, value: Any) -> KnobValue:
    """A config's value, which need not be a number."""
    if isinstance(value, str):
        return repr(value)
    try:
        return knob_value(name, value)
    except OptionError:
        return getattr(value, "__name__", None) or "".join(str(value).split()).replace(",", ";")


def knob_meaning(word: str, script: Script) -> Any:
    """Text if it is in quotes, on the knob or anywhere in the source; else None, a Triton type, or a `Word`."""
    if len(word) > 1 and word[0] == word[-1] and word[0] in "'\"":
        return word[1:-1]
    if any(re.search(rf"""(['"]){re.escape(word)}\1""", text) for text in script.files.values()):
        return word
    if word == _NO_VALUE:
        return None
    import triton.language as tl

    bare = re.sub(r"^(tl|np|numpy|torch|triton\.language)\.", "", word)
    dtype = dtype_named(bare, cpp=True)
    dtype = arguments.dtype_of(bare) if dtype is None else dtype
    name = bare if dtype is None else {"bool": "int1", "float8_e4m3fn": "float8e4nv"}.get(dtype.name, dtype.name)
    found = getattr(tl, name.replace("float8_e5m2", "float8e5"), None)
    return found if isinstance(found, tl.dtype) else Word(word)
