"""Show the disk cache, or clear it."""

from __future__ import annotations

import argparse

from workbench.compiler import cache
from workbench.errors import WorkbenchError
from workbench.options import resolve


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("show", "clear"), default="show")
    parser.add_argument("--cache-dir", metavar="PATH", help="a cache other than the one in force")


def run(args: argparse.Namespace) -> int:
    options = resolve({"cache_dir": args.cache_dir}, "--cache-dir")
    if args.action == "clear":
        try:
            was = cache.clear(options.cache_dir)
        except OSError as error:
            raise WorkbenchError(f"{error.filename} cannot be deleted: {error.strerror}.") from None
        print(f"Deleted {was.entries} entries ({was.size / 2**20:.1f} MiB) from {options.cache_dir}.")
        return 0
    now = cache.usage(options.cache_dir)
    print(f"directory  {options.cache_dir} (from {options.origin('cache_dir')})")
    print(f"entries    {now.entries}")
    print(f"size       {now.size / 2**20:.1f} MiB of at most {cache.MAX_BYTES >> 20} MiB")
    if not options.offline_cache:
        print(f"It is not in use: offline_cache is off (from {options.origin('offline_cache')}).")
    return 0
