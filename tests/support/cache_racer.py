"""One of several processes that build into one cache: `python -m tests.support.cache_racer SEED DIES_AT`.

It prints each value that it asked for beside the one that it got. At its `DIES_AT`th write it is killed with
half of the entry on disk.
"""

import os
import random
import signal
import sys

from tests.support.builds import constants
from workbench.compiler import cache

seed, dies_at = map(int, sys.argv[1:])
writes = 0
rename = os.replace


def rename_or_die(partial, path):
    global writes
    writes += 1
    if writes == dies_at:
        os.truncate(partial, os.path.getsize(partial) // 2)
        os.kill(os.getpid(), signal.SIGKILL)
    rename(partial, path)


os.replace = rename_or_die
values = [1, 2, 3, 100 + seed, 200 + seed, 100 + (seed + 1) % 8] * 2
random.Random(seed).shuffle(values)
for value in values:
    cache.forget()
    print(value, int(constants([value])[0]), flush=True)
