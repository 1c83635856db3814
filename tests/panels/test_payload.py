"""The payload has one definition, in Python. The TypeScript side is generated from it."""

import pytest

from extensions import generate_payload
from workbench.panels.payload import Mark, Pane, Payload, Status, changes, to_json


def test_the_typescript_types_match_the_dataclasses():
    committed = generate_payload.TARGET.read_text(encoding="utf-8")
    assert committed == generate_payload.typescript(), "Run `npm run generate` in extensions/, then `make extension`."


@pytest.mark.parametrize("hint", [dict[str, int], tuple[int, str], bool | None])
def test_a_field_that_typescript_could_not_read_is_refused(hint):
    with pytest.raises(TypeError, match="no reader"):
        generate_payload.reader(hint)


def test_json_leaves_out_empty_fields_but_keeps_zero_and_an_empty_listing():
    assert to_json(Mark(0, 1 / 3)) == {"x": 0, "y": 0.3333333}
    assert to_json(Pane("PTX", "ptx", "")) == {"title": "PTX", "language": "ptx", "rows": ""}
    assert to_json(Pane("PTX", "ptx", None)) == {"title": "PTX", "language": "ptx"}


def test_a_patch_names_the_fields_that_became_empty():
    old = Payload("k", status=Status(error="failed"), pinned="N=1", notes=("kept",))
    assert changes(old, Payload("k", notes=("kept",), revision=1)) == {"status": {}, "pinned": "", "revision": 1}
