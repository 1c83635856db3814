"""NVRTC and nvcc: finding them, their flags, one compile, and its diagnostics."""
