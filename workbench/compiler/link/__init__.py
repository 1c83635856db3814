"""Separate compilation and linking, by nvJitLink."""
