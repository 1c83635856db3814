"""Recognises the values of an optional library without importing it, which would cost seconds."""

from __future__ import annotations

import sys
from typing import Any


def is_instance(value: Any, module: str, name: str) -> bool:
    """Until something else has imported `module`, no value can be of its classes."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
