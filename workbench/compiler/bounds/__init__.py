"""The bounds check for real GPUs: PTX rewritten so that each access is tested before it is made."""
