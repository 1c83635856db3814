"""Finds the reads of variables that a Python kernel may not have assigned."""
