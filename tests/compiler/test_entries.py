import pytest

import workbench as wb
from workbench import compiler

SOURCE = """
extern "C" __global__ void plain() {}
__global__ void twin() {}
namespace outer::inner { __global__ void deep() {} __global__ void twin() {} }
namespace { __global__ void hidden() {} }
__global__ void over(const float* x) {}
__global__ void over(unsigned* x, int n) {}
template <class T, unsigned N = 2> __global__ void once(T* x) {}
template <class T> __global__ void __launch_bounds__(64) many(T* x) {}
template <class T> __global__ void never(T* x) {}
"""


@pytest.fixture(scope="module")
def build():
    return wb.compile(SOURCE, knobs={"TILE": 4}, instantiate=["once<float, TILE>", "many<int>", "many<double>"]).build


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("plain", "plain"),
        ("twin", "twin"),
        ("inner::twin", "outer::inner::twin"),
        ("deep", "outer::inner::deep"),
        ("hidden", "hidden"),
        ("over(float const *)", "over(const float*)"),
        ("over(unsigned*,int)", "over(unsigned int*, int)"),
        ("once", "once<float, 4>"),
        ("once<float,TILE>", "once<float, 4>"),
        ("many< double >", "many<double>"),
        ("_Z4twinv", "twin"),
    ],
)
def test_a_kernel_is_found_as_typed(build, typed, name):
    assert compiler.find_entry(build, typed).name == name


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("plane", r"Did you mean 'plain'\? The kernels are: .*outer::inner::deep"),
        ("over", r"could be 'over\(const float\*\)' or 'over\(unsigned int\*, int\)'"),
        ("never", "no instantiation. Give one with --instantiate 'never<...>'"),
        ("many<char>", "--instantiate 'many<char>'.*Built so far: many<"),
    ],
)
def test_a_name_that_finds_no_one_kernel_is_explained(build, typed, message):
    with pytest.raises(KeyError, match=message):
        compiler.find_entry(build, typed)


def test_a_template_with_no_instantiation_gets_a_note():
    (note,) = wb.compile("template <class T>\n__global__ void scale(T* x) {}").build.notes
    assert note.startswith("scale is a template with no instantiation. Give one with --instantiate")
