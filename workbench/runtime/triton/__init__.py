"""Triton's form of launch, `kernel[grid](...)`, in which the compiler chooses the block and the shared memory."""
