"""Host code with no GPU: it runs in a process of its own, against a CUDA runtime that the simulator serves."""
