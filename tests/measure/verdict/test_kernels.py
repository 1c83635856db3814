"""The default rule on right and subtly wrong kernels. Which is which follows from their source, not from a run."""

import pytest

from tests.support.verdicts.assorted import ASSORTED
from tests.support.verdicts.basics import BASICS


def assert_judged_rightly(specimen, **how):
    check = specimen.check(**how)
    assert check.ok == specimen.right, check
    # Only a sum near zero has nothing but its terms to be judged by.
    assert not check.warnings or specimen.data.startswith("zero")


@pytest.mark.parametrize("specimen", BASICS + ASSORTED, ids=str)
def test_small(specimen, device):
    assert_judged_rightly(specimen)


# Its first 64 sums are off by under 1e-5 of the typical one among a million, which the manual lists as unseen.
UNSEEN = pytest.mark.xfail(strict=True, reason="below the floor for values that cancel by chance")
LARGE = [pytest.param(s, marks=[UNSEEN] * (str(s) == "scan-outlier-narrowed-float32"), id=str(s)) for s in BASICS]


@pytest.mark.gpu
@pytest.mark.parametrize("specimen", LARGE)
def test_at_a_realistic_size(specimen):
    assert_judged_rightly(specimen, large=True)
