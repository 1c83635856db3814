"""The default rule on right and subtly wrong kernels. Which is which follows from their source, not from a run."""

import pytest

from tests.support.verdicts.assorted import ASSORTED
from tests.support.verdicts.basics import BASICS


def assert_judged_rightly(specimen, **how):
    check = specimen.check(**how)
    assert check.ok == specimen.right, check
    assert not check.warnings


@pytest.mark.parametrize("specimen", BASICS + ASSORTED, ids=str)
def test_small(specimen, device):
    assert_judged_rightly(specimen)


@pytest.mark.gpu
@pytest.mark.parametrize("specimen", BASICS, ids=str)
def test_at_a_realistic_size(specimen):
    assert_judged_rightly(specimen, large=True)
