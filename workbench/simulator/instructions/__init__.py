"""What each PTX instruction means. Importing a module here registers its decoders."""

from workbench.simulator.instructions import (
    asynchronous,
    atomic,
    bitwise,
    boxes,
    bulk,
    comparison,
    control,
    convert,
    floating,
    integer,
    matrix,
    mbarrier,
    texture,
    transfer,
    warp,
    warpgroup,
)
