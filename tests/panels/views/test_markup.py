"""Users' text stays text, in content and in attributes."""

from xml.etree import ElementTree

import pytest
from markupsafe import Markup

from tests.support.panels import MARKUP
from workbench.panels.payload import Control, Payload
from workbench.panels.views import display, page
from workbench.panels.views.markup import tag

TEXT = f"""{MARKUP} &amp; "double" 'single' {{0}} %s $title"""


def test_nested_content_is_escaped_once():
    element = ElementTree.fromstring(tag("p", TEXT, None, [tag("b", (each for each in [TEXT]))]))
    assert (element.text, [(child.tag, child.text) for child in element]) == (TEXT, [("b", TEXT)])


@pytest.mark.parametrize("kind", [str, Markup])
def test_an_attribute_is_always_text(kind):
    element = ElementTree.fromstring(tag("p", title=kind(TEXT), class_="a", stroke_width=1.26, id=None))
    assert element.attrib == {"title": TEXT, "class": "a", "stroke-width": "1.3"}


def test_no_form_of_a_panel_holds_a_users_markup():
    payload = Payload(TEXT, (TEXT,), (Control("knob:N", TEXT, "text", TEXT),), pinned=TEXT, notes=(TEXT,), log=TEXT)
    html = display.bundle(payload)["text/html"]
    assert type(html) is str
    assert html.count("&lt;img src=x") == 7
    assert "<img src=x" not in page.panel_page(payload)
