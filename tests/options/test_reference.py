from pathlib import Path

from workbench.options import OPTIONS, reference


def test_the_page_matches_the_table():
    page = (Path(__file__).parents[2] / "docs/options.md").read_text(encoding="utf-8")
    assert page == reference.renewed(page), "Run: python -m workbench.options.reference docs/options.md"
    assert all(f"| `{name}` |" in page for name in OPTIONS)
