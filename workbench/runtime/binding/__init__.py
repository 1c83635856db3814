"""Checks Python values against a kernel's parameters, packs them, and lays their arrays out in buffers."""
