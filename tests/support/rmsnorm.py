"""An RMSNorm operator with forward and backward kernels, and a model that uses it."""

from pathlib import Path

import torch

import workbench as wb

EPS = 1e-6

module = wb.compile(Path(__file__).with_suffix(".cu"))


@wb.torch_op("tests::rms_backward")
def rms_backward(
    dy: torch.Tensor, x: torch.Tensor, w: torch.Tensor, scale: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    dy, x, rows, n = dy.contiguous(), x.contiguous(), scale.numel(), x.shape[-1]
    dx, dw = torch.empty_like(x), torch.empty_like(w)
    module["backward_x"][rows, 32](dy, x, w, scale, dx, n)
    module["backward_w"][wb.cdiv(n, 64), 64](dy, x, scale, dw, rows, n)
    return dx, dw


def _save(ctx, inputs, output):
    ctx.save_for_backward(*inputs, output[1])
    ctx.mark_non_differentiable(output[1])


@wb.torch_op("tests::rms", backward=lambda ctx, dy, _: rms_backward(dy, *ctx.saved_tensors), setup_context=_save)
def rms(x: torch.Tensor, w: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    x = x.contiguous()
    y, scale = torch.empty_like(x), x.new_empty(x.shape[:-1], dtype=torch.promote_types(x.dtype, torch.float32))
    module["forward"][scale.numel(), 32](x, w, y, scale, x.shape[-1], EPS)
    return y, scale


def ours(x, w):
    return rms(x, w)[0]


def pytorchs(x, w):
    return torch.nn.functional.rms_norm(x, w.shape, w, EPS)


class Model(torch.nn.Module):
    def __init__(self, norm, width):
        super().__init__()
        torch.manual_seed(0)
        self.first, self.last = torch.nn.Linear(width, width), torch.nn.Linear(width, 1)
        self.norm, self.weight = norm, torch.nn.Parameter(torch.rand(width) + 0.5)

    def forward(self, x):
        return self.last(self.norm(self.first(x), self.weight).tanh())
