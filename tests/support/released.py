"""The samples in `tests/compatibility/released/`."""

import json
from pathlib import Path

DIRECTORY = Path(__file__).parents[1] / "compatibility/released"
GPU_SWEEP = Path(__file__).parents[1] / "measure/sweep_schema_1.json"


def sample(name):
    return json.loads((DIRECTORY / f"{name}.json").read_text(encoding="utf-8"))


def leaves(value, path=()):
    """Each number, text or null of a JSON value, by the keys and indices that lead to it."""
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {place: leaf for key, item in items for place, leaf in leaves(item, (*path, key)).items()}


def assert_holds(found, stored):
    """Every stored value is in its place. What was found may have more fields."""
    found, stored = leaves(found), leaves(stored)
    assert {place: found.get(place, "(missing)") for place in stored} == stored
