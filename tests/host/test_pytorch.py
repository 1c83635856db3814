"""Source written for `load_inline`. One test holds it all, since PyTorch's headers take most of a minute."""

from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from workbench.runtime.relocations.tensor import SCALAR_TYPES

pytestmark = pytest.mark.needs("torch", "g++")


def test_it_works_as_pasted(device):
    import torch

    m = wb.compile(Path(__file__).with_name("load_inline.cu"), compile_timeout=600)
    for place in ("cpu", "cuda")[: 1 + (device == "gpu")]:
        a, b = torch.randint(-9, 9, (2, 3, 100), generator=torch.Generator().manual_seed(0)).float().to(place)
        check_calls(m.host, a, b)
        check_cases(m, a, b)
    assert (m.host["axpy"](np.ones(3), np.ones(3), 2).numpy() == 3).all()


def check_calls(host, a, b):
    import torch

    for dtype in (torch.float32, torch.bfloat16):
        torch.testing.assert_close(host["axpy"](a.to(dtype), b.to(dtype), 2), (2 * a + b).to(dtype))
    assert host["axpy"](a[:0], b[:0], 1).shape == (0, 100)
    rows, total = host["sums"](a.t(), None, [10, 10])
    torch.testing.assert_close((rows, total), (a.sum(0).view(10, 10), a.sum()))
    torch.testing.assert_close(host["sums"](a, b[:, 0], (3,))[0], a.sum(1) + b[:, 0])
    host["negate"](changed := a.clone())
    assert host["as_on_a_gpu"](changed) is True
    assert torch.equal(changed, -a)
    for name in SCALAR_TYPES:
        same = host["same"](torch.ones(2, device=a.device).to(getattr(torch, name)))
        assert (same.dtype, same.cpu().to(torch.complex64).tolist()) == (getattr(torch, name), [1, 1])
    with pytest.raises(wb.LaunchError, match=r"axpy\(\) threw an exception: a must be contiguous$"):
        host["axpy"](a.t(), b, 1)
    with pytest.raises(wb.LaunchError, match=r"argument 2 \(const torch::Tensor& b\): .* needs a tensor"):
        host["axpy"](a, 1.5, 1)


def check_cases(m, a, b):
    arguments, call = {"a": a, "b": b, "alpha": 2}, wb.Call("axpy")
    assert wb.check(m, wb.Case(arguments, run=call, reference=lambda a, b: 2 * a + b, arrays="torch")).ok
    assert not wb.check(m, wb.Case(arguments, run=call, reference=lambda a, b: a + b)).ok
    with_output = arguments | {"y": wb.out(a.shape, a.dtype)}
    assert wb.bench(m, wb.Case(with_output, run=call, expect={"y": 2 * a + b})).points[0].status == "ok"
    both = wb.Case((a, None, [3]), run=wb.Call("sums"), reference=lambda x: (x.sum(1), x.sum()))
    assert wb.check(m, both).ok
