"""Each public function and class has a docstring that is a reference, and whose example is true."""

import doctest
import inspect
import re

import numpy as np
import pytest

import workbench as wb

CALLABLE = [name for name in wb.__all__ if not name.endswith(("Error", "Fault"))]


@pytest.mark.parametrize("name", CALLABLE)
def test_it_names_every_parameter(name):
    public = getattr(wb, name)
    text = inspect.getdoc(public)
    inherited = inspect.signature(wb.compile).parameters if name == "compile_all" else ()
    own = [each for each in inspect.signature(public).parameters if each not in inherited]
    assert [each for each in own if not re.search(rf"\b{each}\b", text)] == []


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.needs("torch")] * ("torch" in name)) for name in CALLABLE]
)
def test_its_example_is_true(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    wb.init(device="sim")
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(getattr(wb, name)), {"wb": wb, "np": np}, name, None, 0)
    assert test.examples
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed
