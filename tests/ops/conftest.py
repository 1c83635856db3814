import pytest

from workbench.ops import passes, transform


@pytest.fixture
def as_for_many_rows(monkeypatch):
    """Gives a few rows the kernels that a large batch would have."""
    monkeypatch.setattr(passes, "_FEW_ROWS", 0)
    monkeypatch.setattr(transform, "_launches", transform._launches.__wrapped__)
    monkeypatch.setattr(transform, "_shortcuts", transform.Shortcuts())


@pytest.fixture(params=["few rows", "many rows"])
def batch(request):
    """Runs a test with the kernels for each."""
    if request.param == "many rows":
        request.getfixturevalue("as_for_many_rows")
