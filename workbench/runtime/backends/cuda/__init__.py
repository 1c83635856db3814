"""An NVIDIA GPU, through the CUDA driver and CuPy."""
