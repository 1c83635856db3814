"""Why a kernel is slow: its counters, by instruction and by line, and the findings that follow from them."""
