"""`wb.fwt` against a device copy of the same 1 GiB array, with each result checked first.

python benchmarks/fwt.py                          # lengths up to 2^15
python benchmarks/fwt.py --dtype float64 --sizes 2**16..2**28
python benchmarks/fwt.py --dtype bfloat16 --sizes 3072,5120   # or model-widths
python benchmarks/fwt.py --data L2                # an array that stays in L2, against a copy of it
"""

import argparse
import sys

from workbench.errors import OptionError
from workbench.ops import compare, comparison, l2
from workbench.options import resolve
from workbench.runtime import backend_for


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--dtype", action="append", choices=compare.OPERATIONS["fwt"].dtypes)
    parser.add_argument("--sizes", default="2..2**15")
    parser.add_argument("--data", default=comparison.MEMORY, help="memory (the default) or L2")
    args = parser.parse_args()
    try:
        dtypes, sizes = args.dtype or compare.OPERATIONS["fwt"].dtypes, comparison.read_sizes("fwt", args.sizes)
        comparisons = [compare.Comparison("fwt", dtype, sizes, data=args.data) for dtype in dtypes]
    except OptionError as error:
        parser.error(str(error))
    options = resolve()
    if not (gpu := backend_for(options)).hardware:
        sys.exit("This benchmark needs an NVIDIA GPU.")

    comparisons = [compare.sized(asked, options) for asked in comparisons]
    compare.build_ahead(comparisons, options)
    print(f"{gpu.name}, driver {gpu.driver}. Time over a copy's, and relative L2 error; * marks what auto takes.")
    all_right = True
    for asked in comparisons:
        bench = compare.measure(asked, options)
        all_right &= bench.ok
        print(f"\n{asked.dtype:<10}{'fwt':>8}{'error':>10}{'tc':>9}{'error':>10}", end="")
        copies = {point.size: point.bytes_per_second for point in bench.points if point.rival == l2.COPY}
        for point in (point for point in bench.points if point.rival != l2.COPY):
            if point.rival == "fwt":
                length = f"2^{point.size.bit_length() - 1}" if point.size.bit_count() == 1 else point.size
                print(f"\n{length:<10}", end="")
            ratio = (copies.get(point.size) or bench.ceilings.copy) / point.bytes_per_second
            taken = asked.passes(point.size, "auto", gpu.arch) == asked.passes(point.size, point.rival, gpu.arch)
            error = f"{point.check.rel_l2:.1e}" if point.check.ok else "WRONG"
            print(f"{ratio:8.3f}{'*' if taken else ' '}{error:>9} ", end="")
        if copy := bench.ceilings.copy if bench.ceilings else max(copies.values(), default=0):
            print(f"\ncopy of {asked.total_bytes / 2**20:g} MiB: {copy / 1e12:.2f} TB/s", end="")
        print("", *bench.notes, sep="\n")
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
