"""Recorded panels: what `workbench record NOTEBOOK` keeps in a cell's metadata, and its use where there is no GPU."""
