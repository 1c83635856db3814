"""Wall-clock time, for benchmarks of whole calls."""

import statistics
import time
from collections.abc import Callable


def seconds(work: Callable[[], object], times: int = 1) -> float:
    def once() -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(times))
