"""`wb.fwt` against a device copy of the same 1 GiB array, with each result checked first.

python benchmarks/fwt.py                          # lengths up to 2^15
python benchmarks/fwt.py --dtype float64 --sizes 2**16..2**28
"""

import argparse
import sys

from workbench.measure import parse_sizes
from workbench.ops import compare
from workbench.options import resolve
from workbench.runtime import backend_for


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--dtype", action="append", choices=compare.OPERATIONS["fwt"].dtypes)
    parser.add_argument("--sizes", default="2..2**15")
    args = parser.parse_args()
    options = resolve()
    if not (gpu := backend_for(options)).hardware:
        sys.exit("This benchmark needs an NVIDIA GPU.")

    dtypes, sizes = args.dtype or compare.OPERATIONS["fwt"].dtypes, parse_sizes(args.sizes)
    comparisons = [compare.Comparison("fwt", dtype, sizes) for dtype in dtypes]
    compare.build_ahead(comparisons, options)
    print(f"{gpu.name}, driver {gpu.driver}. Time over a copy's, and relative L2 error; * marks what auto takes.")
    all_right = True
    for asked in comparisons:
        bench = compare.measure(asked, options)
        all_right &= bench.ok
        print(f"\n{asked.dtype:<10}{'fwt':>8}{'error':>10}{'tc':>9}{'error':>10}", end="")
        for point in bench.points:
            if point.rival == "fwt":
                print(f"\n2^{point.size.bit_length() - 1:<8}", end="")
            ratio = bench.ceilings.copy / point.bytes_per_second
            taken = asked.passes(point.size, "auto", gpu.arch) == asked.passes(point.size, point.rival, gpu.arch)
            error = f"{point.check.rel_l2:.1e}" if point.check.ok else "WRONG"
            print(f"{ratio:8.3f}{'*' if taken else ' '}{error:>9} ", end="")
        print(f"\ncopy: {bench.ceilings.copy / 1e12:.2f} TB/s", *bench.notes, sep="\n")
    return 0 if all_right else 1


if __name__ == "__main__":
    sys.exit(main())
