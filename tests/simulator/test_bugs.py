"""Each broken kernel of `bugs/` is reported at its line, and no right one is reported at all."""

import re

import pytest

import workbench as wb
from tests.support import bugs

WORDS = {
    "race": r"memory race: .* which thread .* at line",
    "early": r"may still be|may have exited|never ends",
    "undefined": r"undefined value: ",
    "divergent": r"divergent barrier|mask",
}


def test_the_corpus_is_large_enough():
    assert len(bugs.BROKEN) >= 40
    assert len(bugs.RIGHT) >= 40


@pytest.mark.parametrize("debug", [False, True], ids=["optimised", "debug"])
@pytest.mark.parametrize("sample", bugs.RIGHT, ids=str)
def test_a_right_kernel_passes(sample, debug):
    assert sample.gives_its_output(device="sim", isolate="never", sim_checks="error", debug=debug)


@pytest.mark.gpu
@pytest.mark.parametrize("sample", bugs.RIGHT, ids=str)
def test_a_right_kernel_is_right_on_a_gpu(sample):
    assert sample.gives_its_output(device=0)


@pytest.mark.parametrize(
    ("sample", "debug"),
    [(each, debug) for each in bugs.BROKEN for debug in (False, True) if not (debug and "optimised" in each.settings)],
    ids=str,
)
def test_a_broken_kernel_is_reported_at_its_line(sample, debug):
    with pytest.raises(wb.DeviceFault) as caught:
        sample.gives_its_output(device="sim", isolate="never", sim_checks="error", debug=debug)
    message = str(caught.value).partition("\n")[0]
    assert re.search(WORDS[sample.mistake], message), message
    assert caught.value.line in sample.marked_lines, message
    if sample.mistake == "race":
        assert {int(line) for line in re.findall(r"line (\d+)", message)} == sample.marked_lines, message
    if (variable := sample.settings[sample.mistake]) and "never ends" not in message:
        assert re.search(rf"\b({variable})\b", message), message
