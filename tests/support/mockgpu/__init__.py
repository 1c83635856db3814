"""A stand-in for the CUDA driver and CuPy, so that the GPU backend runs where there is no GPU.

`pytest --mockgpu` runs the `gpu` tests on it, and those marked `mockgpu`, which need its clock or its order of work.
The product is not told: it makes its usual calls, and kernels run in the simulator.

    plugin      the pytest option, and which tests it selects
    install     puts the stand-in in place, here and in child processes
    bindings    `cuda.bindings.driver`'s functions
    cupy/       the parts of CuPy that the product and its tests use
    foreign     device arrays of other libraries
    driver      contexts, handles, launches and copies: what the three above are written on
    streams     queued work, the order it runs in, and the clock
    memory      device memory and L2
    modules     loaded modules, and the limits on a launch
    simulated   all use of the simulator
    card        the card's sizes and costs
    status      CUDA's error codes
"""
