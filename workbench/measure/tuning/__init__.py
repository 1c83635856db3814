"""`wb.tune`: the space of knobs, the search, the trials, and the sweep that records them."""
