import pytest

import workbench as wb
from workbench.magics import flags
from workbench.magics.cuda_kernel import FLAGS
from workbench.options import OPTIONS


def parse(line, namespace=None):
    return flags.parse(line, FLAGS, "%%cuda_kernel", namespace)


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("--fast-math --gpu-max-reg 32", {"fast_math": True, "gpu_max_reg": 32}),
        ("--fast-math --no-fast-math", {"fast_math": False}),
        ("--lineinfo=off --arch=sm_80  # a comment, --debug", {"lineinfo": False, "arch": "sm_80"}),
        ("--cuda-jit-opt-level -1", {"cuda_jit_opt_level": -1}),
        ("--compiler-flags -O3 --compiler-flags '-a \"b c\"'", {"compiler_flags": ("-O3", "-a", "b c")}),
        ("--compiler-flags\xa0“-a -b”", {"compiler_flags": ("-a", "-b")}),
    ],
)
def test_options(line, options):
    assert parse(line).options == options


def test_short_flags_take_their_value_attached_or_apart():
    assert parse("-DA=1 -D B -D 'C=a b'").values("-D") == ["A=1", "B", "C=a b"]


def test_python_variables_fill_one_word_unless_single_quoted():
    parsed = parse("-I $here -I {here}/x -D '$here' -D $unknown", {"here": "my dir"})
    assert parsed.values("-I") + parsed.values("-D") == ["my dir", "my dir/x", "$here", "$unknown"]


@pytest.mark.parametrize("name", OPTIONS)
def test_every_option_has_a_flag_that_reads_back(name):
    row = OPTIONS[name]
    value = row.parse("/a b", "") if row.default in (None, ()) else row.default
    assert parse(flags.format_option(name, value)).options == {name: value}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--fast", "no flag --fast. Did you mean --fast-math"),
        ("--fast_math", "Did you mean --fast-math"),
        ("—arch sm_80", "Did you mean --arch"),
        ("-O3", "--compiler-flags -O3"),
        ("--arch", "--arch needs a value"),
        ("--case --quiet", "--case needs a value"),
        ("--quiet=1", "takes no value"),
        ("--fast-math on", "Write --fast-math or --no-fast-math alone"),
        ("--instantiate k<float, 4>", "part of --instantiate's value, put that in quotes"),
        ("--where 'A > 1", "is not closed"),
        ("--gpu-max-reg 32x", "%%cuda_kernel --gpu-max-reg: gpu_max_reg cannot be '32x'. Give a whole number"),
    ],
)
def test_errors(line, message):
    with pytest.raises(wb.OptionError, match=message):
        _ = parse(line).options
