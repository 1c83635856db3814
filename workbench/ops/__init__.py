"""The kernel library. Its CUDA is in `kernels/`, and is built and launched like any user's."""

from workbench.ops.factors import hadamard
from workbench.ops.iqp import iqp_encode
from workbench.ops.ozaki import ozaki_gemm
from workbench.ops.walsh_hadamard import fwt

__all__ = ["fwt", "hadamard", "iqp_encode", "ozaki_gemm"]
