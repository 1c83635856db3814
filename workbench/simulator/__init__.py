"""Runs PTX on the CPU, many threads at a time. `device.py` is the way in.

Nothing is imported here, so that the records in `counts.py` cost other layers nothing to load.
"""
