"""`%fwt_compare`."""

from __future__ import annotations

from collections.abc import MutableMapping
from typing import Any

from workbench import options
from workbench.errors import OptionError
from workbench.magics import flags
from workbench.magics.flags import Flag

ORIGIN = "%fwt_compare"
FLAGS = (
    Flag("--operation", "NAME", "What to compare: fwt (the default), iqp or ozaki_gemm."),
    Flag("--dtype", "TYPE", "The element type, such as float16 or complex128."),
    Flag(
        "--sizes",
        "SIZES",
        "Lengths, qubits or matrix sizes: a..b doubles, a..b:step adds, a,b,c lists; or model-widths.",
    ),
    Flag("--data", "PLACE", "Where the data is: memory (the default), or L2, where the kernels' arithmetic shows."),
    Flag("--batch", "ROWS", "Rows at each size. By default, as many as fill --bytes."),
    Flag(
        "--bytes", "BYTES", "The size of each array where --batch is not given: by default 2**30, or what stays in L2."
    ),
    Flag("--slices", "N", "INT8 slices of the tensor-core path for wide types: fewer are faster and less exact."),
    Flag("--moduli", "N", "Moduli of ozaki_gemm: fewer are faster and less exact."),
    Flag("--code-at", "SIZE", "The size whose kernels are shown."),
    Flag("--record", "slices=3,5", "The slices or moduli at which `workbench record` measures it."),
    *flags.OPTION_FLAGS,
)


def fwt_compare(line: str, namespace: MutableMapping[str, Any]) -> None:
    """Shows the library's butterfly (fwt) and tensor-core (tc) paths: code, registers, load time, speed and error.

    With no GPU, the times are those of the shipped recording, and are titled so. A setting that was not recorded has
    no times.

    %fwt_compare --dtype float16 --sizes 2**4..2**15
    %fwt_compare --dtype bfloat16 --sizes model-widths --data L2
    """
    from workbench.ops.comparison import MEMORY, Comparison, read_sizes
    from workbench.panels.compare import ComparePanel, whole_number

    parsed = flags.parse(line, FLAGS, ORIGIN, namespace)

    def number(flag: str) -> int | None:
        return whole_number(f"{ORIGIN} {flag}", parsed.value(flag) or "")

    operation, sizes = parsed.value("--operation") or "fwt", parsed.value("--sizes")
    knob = Comparison(operation).kind.knob
    for flag in ("--slices", "--moduli"):
        if parsed.has(flag) and flag != f"--{knob}":
            raise OptionError(f"{ORIGIN}: {flag} does not apply to {operation}, which takes --{knob}.")
    listed = None if sizes is None else read_sizes(operation, sizes, namespace)
    asked = Comparison(
        operation,
        parsed.value("--dtype") or "",
        listed,
        number("--batch"),
        number("--bytes"),
        number(f"--{knob}"),
        parsed.value("--data") or MEMORY,
    )
    if (code_at := number("--code-at")) is not None:
        Comparison(operation, sizes=[code_at])  # Refuses a size that the operation does not have.
    ComparePanel(asked, options.resolve(parsed.options, parsed.origin), code_at, parsed.value("--record") or "").show()
