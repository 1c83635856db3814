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


def back_to_back(wait: Callable[[], object], *works: Callable[[], object], rounds: int = 11) -> list[float]:
    """Median seconds a call, in rounds of about 10 ms with one `wait` for the GPU at the end. The works take turns."""

    def one_round(work: Callable[[], object], calls: int) -> float:
        began = time.perf_counter()
        for _ in range(calls):
            work()
        wait()
        return (time.perf_counter() - began) / calls

    calls = [max(round(0.01 / min(one_round(work, 3), one_round(work, 3))), 3) for work in works]
    times = [list(map(one_round, works, calls)) for _ in range(rounds)]
    return [statistics.median(each) for each in zip(*times, strict=True)]
