"""The address space, the regions in it, and the race detector."""
