"""FP64 matrix products on INT8 tensor cores, by the Chinese remainder theorem (Ozaki's second scheme)."""

from workbench.ops.ozaki.accuracy import Choice
from workbench.ops.ozaki.gemm import NativeFallbackWarning, choose_moduli, ozaki_gemm

__all__ = ["Choice", "NativeFallbackWarning", "choose_moduli", "ozaki_gemm"]
