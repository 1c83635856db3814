"""The arithmetic of the Ozaki product, held against Python's integers. No kernel runs."""

import itertools
import math
import re

import pytest

from workbench.ops import library
from workbench.ops.ozaki import accuracy, blocks, moduli
from workbench.ops.ozaki.accuracy import Survey
from workbench.ops.ozaki.moduli import COUNTS, MODULI


def test_the_moduli_are_coprime_and_are_the_kernels():
    assert all(math.gcd(p, q) == 1 for p, q in itertools.combinations(MODULI, 2))
    table = re.search(r"MODULI\[MOST_MODULI\] = \{(.*?)\}", (library.KERNELS / "ozaki/residues.cuh").read_text(), re.S)
    assert tuple(map(int, table[1].split(","))) == MODULI


@pytest.mark.parametrize("count", COUNTS)
def test_the_basis_is_exact_in_the_limbs_that_are_read(count):
    basis, limbs = moduli.basis(count), moduli.limbs(count)
    assert limbs == (3 if count <= 15 else 4)  # As rebuild.cu assumes.
    assert sum(map(int, basis["product"][:limbs])) == math.prod(MODULI[:count])
    for i in range(len(MODULI)):
        weight = sum(map(int, basis["weights"][i, :limbs]))
        assert [weight % p for p in MODULI[:count]] == [int(i == j) for j in range(count)]
    for column in basis["weights"].T:
        parts = [int(part) for part in column]
        assert 255 * sum(parts) // (math.gcd(*parts) or 1) < 2**53


@pytest.mark.parametrize("k", [1, 1000, 10**9])
@pytest.mark.parametrize("exact_bits", [(0.0, 500.0), (30.0, 20.0), (500.0, 500.0)])
def test_rounded_norms_always_fit_the_moduli(k, exact_bits):
    a, b = (Survey(0, bits, 1, 1, 0) for bits in exact_bits)
    for count in COUNTS:
        choice = accuracy.choose(a, b, k, count)
        norms = [
            2**bits if bits >= needed else min(2**bits + math.sqrt(k) / 2, 2 * 2**bits)
            for bits, needed in zip((choice.a_bits, choice.b_bits), exact_bits, strict=True)
        ]
        assert math.prod(norms) < math.prod(MODULI[:count]) / 2
        assert max(choice.a_bits, choice.b_bits) <= accuracy.MOST_BITS


def test_lines_that_may_share_no_term_are_multiplied_exactly_or_natively():
    narrow, wide = Survey(0, 70, 1, 1, zeros=50), Survey(0, 90, 1, 1, zeros=50)
    assert accuracy.choose(narrow, narrow, 100).exact
    assert "so many zeros" in accuracy.choose(wide, wide, 100).reason
    assert accuracy.choose(wide, wide, 200).moduli == 14


@pytest.mark.parametrize("engine", ["hopper", "cublas"])
@pytest.mark.parametrize("shape", [(1, 1, 10**9), (10**9, 1, 1), (1, 10**9, 1), (10**5,) * 3, (5000, 70, 70_000)])
def test_blocks_keep_within_the_cap(engine, shape):
    for cap, count in itertools.product((64 << 20, blocks.MOST_BYTES), (2, 20)):
        block = blocks.largest_block(*shape, count, engine, cap)
        assert sum(block.buffers(count, engine)) <= cap
        assert block.k * 128**2 <= 2**30
        assert block.m * block.n // 4 < 2**32


def test_a_large_product_splits_each_factor_once():
    block = blocks.largest_block(16384, 16384, 16384, 14, "hopper", blocks.memory_cap(80 << 30))
    assert (block.n, block.k) == (16384, 16384)
