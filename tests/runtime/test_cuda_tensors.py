"""Repeated launches on CUDA tensors: their checks, their stream, and CUDA graphs."""

import gc
from concurrent.futures import ThreadPoolExecutor

import pytest

import workbench as wb
from tests.support.kernels import SAXPY, SPIN
from workbench.runtime import launch

pytestmark = [pytest.mark.gpu, pytest.mark.needs("torch")]

AXPY = "template <class T> __global__ void axpy(T a, const T* x, T* y) { y[blockIdx.x] += a * x[blockIdx.x]; }"


@pytest.fixture
def torch():
    import torch

    return torch


def test_a_repeated_launch_is_checked_like_the_first(torch):
    saxpy, x, y = wb.compile(SAXPY)["saxpy"], torch.ones(8, device="cuda"), torch.zeros(8, device="cuda")
    saxpy[1, 8](2.0, x, y, 8)
    for given, message in [
        (x.double(), r"x\.to\(torch\.float32\)"),
        (x[::2], r"x\.contiguous\(\), or wb\.strided\(x\)"),
        (x[:1].expand(8), "transposed or sliced"),
        (x._neg_view(), "negated"),
        (x.to_sparse(), "sparse_coo"),
        (x.view(2, 4).to_sparse_csr(), "sparse_csr"),
        (torch.nested.nested_tensor([x, x]), "nested"),
        (x.to("meta"), "on meta"),
    ]:
        with pytest.raises(wb.LaunchError, match=message):
            saxpy[1, 8](2.0, given, y, 8)
    with pytest.raises(wb.LaunchError, match="no memory of its own"):
        torch.vmap(lambda row: saxpy[1, 8](2.0, row, y, 8))(x[None])
    saxpy[1, 8](1.0, x.cpu(), y, 8)
    assert y.tolist() == [3] * 8


def test_other_grids_types_views_and_parameters_stay_on_the_fast_path(torch, monkeypatch):
    axpy = wb.compile(AXPY)["axpy"]
    ys = [torch.zeros(4, device="cuda", dtype=each) for each in (torch.float32, torch.float16, torch.bfloat16)]

    def launch_all(grid):
        for y in ys:
            axpy[grid, 1](0.5, torch.nn.Parameter(torch.ones_like(y)), y)
            axpy[grid, 1](0.5, torch.ones_like(y), wb.strided(y))

    launch_all(1)
    monkeypatch.setattr(launch, "bind", None)
    for grid in (0, 2, 3):
        launch_all(grid)
    assert [(y.tolist(), y._version) for y in ys] == [([3, 2, 1, 0], 6)] * 3


@pytest.mark.parametrize("explicit", [False, True])
def test_a_launch_is_queued_on_the_current_stream(torch, explicit):
    spin, done, stream = wb.compile(SPIN)["spin"], torch.zeros(1, dtype=torch.int32, device="cuda"), torch.cuda.Stream()
    torch.cuda.synchronize()
    for _ in range(2):
        with torch.cuda.stream(None if explicit else stream):
            spin[1, 1](2 * 10**8, done, stream=stream if explicit else None)
        assert (stream.query(), torch.cuda.default_stream().query()) == (False, True)
        stream.synchronize()


def test_a_new_thread_may_launch(torch):
    axpy, x, y = wb.compile(AXPY)["axpy"], torch.ones(1, device="cuda"), torch.zeros(1, device="cuda")
    axpy[1, 1](1.0, x, y)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: axpy[1, 1](1.0, x, y), range(400)))
    assert y.item() == 401


@pytest.mark.parametrize("warm", [False, True])
def test_a_graph_replays_launches_and_outlives_their_module(torch, warm):
    axpy, dropped = wb.compile(AXPY)["axpy"], wb.compile(SAXPY)["saxpy"]
    x, y, graph = torch.ones(2, device="cuda"), torch.zeros(2, device="cuda"), torch.cuda.CUDAGraph()
    dropped[1, 2](0.0, x, y, 2)
    if warm:
        axpy[2, 1](0.0, x, y)
    with torch.cuda.graph(graph):
        axpy[2, 1](1.0, x, y)
        del dropped
        gc.collect()
        axpy[1, 1](10.0, x, y)
    assert y.tolist() == [0, 0]
    del axpy
    gc.collect()
    wb.compile(SAXPY)["saxpy"][1, 2](0.0, x, y, 2)  # This unloads the modules that nobody holds.
    for _ in range(2):
        graph.replay()
    assert y.tolist() == [22, 2]


def test_a_launch_that_would_wait_is_refused_and_leaves_the_capture_whole(torch):
    m = wb.compile("__constant__ float STEP; __global__ void add(float* y) { *y += STEP; }")
    warmed, y, graph = m.rebuild(), torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph()
    warmed["add"][1, 1](y)
    warmed.globals["STEP"] = 3
    with torch.cuda.graph(graph):
        with pytest.raises(wb.LaunchError, match="Launch it once just before"):
            m["add"][1, 1](y)
        with wb.using(check_out_of_bound=True), pytest.raises(wb.LaunchError, match="cannot be captured"):
            warmed["add"][1, 1](y)
        warmed["add"][1, 1](y)
    graph.replay()
    assert y.item() == 3


def test_a_graph_sees_an_assignment_made_after_another_type_has_run(torch):
    m = wb.compile("__constant__ int STEP; template <class T> __global__ void put(T* y) { *y = STEP; }")
    y, graph = torch.zeros(1, device="cuda"), torch.cuda.CUDAGraph()
    m["put"][1, 1](y)
    with torch.cuda.graph(graph):
        m["put"][1, 1](y)
    m["put"][1, 1](y.double())
    m.globals["STEP"] = 7
    graph.replay()
    assert y.item() == 7


def test_a_launch_does_without_pytorchs_private_shortcuts(torch, monkeypatch):
    several, stream = torch._C._increment_version, torch.cuda.Stream()
    monkeypatch.delattr(torch._C, "_cuda_getCurrentRawStream")
    monkeypatch.setattr(torch._C, "_increment_version", lambda tensor: several([tensor + 0]))
    monkeypatch.setattr(torch.autograd.graph, "increment_version", lambda tensor: several([tensor]))
    spin, done = wb.compile(SPIN)["spin"], torch.zeros(1, dtype=torch.int32, device="cuda")
    torch.cuda.synchronize()
    for version in (1, 2):
        with torch.cuda.stream(stream):
            spin[1, 1](2 * 10**8, done)
        assert (stream.query(), done._version) == (False, version)
        stream.synchronize()
