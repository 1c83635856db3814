"""A notebook that `workbench record` wrote on an H100, with another Python, NumPy and NVRTC than the tests have.

It is the sample of its format: never edit it. Its cells define the cases, keep a header, and show three panels.
"""

from pathlib import Path

import nbformat

from workbench.panels.payload import MIME

SAMPLE = Path(__file__).parents[1] / "compatibility/recorded/schema1.json"
CASES, HEADER, EXP_MAP, AMPLIFY, RIVALS = range(5)
CARD = "NVIDIA H100 80GB HBM3"


def sample():
    return nbformat.read(SAMPLE, as_version=4)


def saved_panel(cell):
    (payload,) = (output.data[MIME] for output in cell.outputs if MIME in output.get("data", {}))
    return payload


def figure(payload, title):
    """Of a payload as JSON; None if it has none of that title."""
    return next((each for each in payload.get("results", {}).get("figures", ()) if each["title"] == title), None)
