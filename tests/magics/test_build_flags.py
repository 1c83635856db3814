import pytest

import workbench as wb
from workbench.compiler import parse_knob
from workbench.magics import build_flags, flags
from workbench.magics.cuda_kernel import FLAGS


def parse(line):
    return flags.parse(line, FLAGS, "%%cuda_kernel")


@pytest.mark.parametrize(
    ("line", "knob", "options", "rewritten"),
    [
        ("", None, {"fast_math": True}, "--fast-math"),
        ("--knob B=1,[2]  --case  f", "B=[1],2", {}, "--knob B=[1],2  --case  f"),
        ("--knob=T=float,int", "T=float,[unsigned int]", {}, "--knob 'T=float,[unsigned int]'"),
        ("--fast-math -D 'A=b c' --fast-math", None, {"fast_math": False}, "--no-fast-math -D 'A=b c'"),
        ("--gpu-max-reg=32 # why", None, {"gpu_max_reg": 64, "debug": True}, "--gpu-max-reg 64 --debug # why"),
        ("# why", None, {"debug": True}, "--debug # why"),
        ("--dump-dir out --quiet", None, {"dump_dir": None}, "--quiet"),
    ],
)
def test_rewriting_changes_only_what_moved(line, knob, options, rewritten):
    knobs = {knob[0]: parse_knob(knob)} if knob else {}
    assert build_flags.rewrite(line, parse(line), knobs, options) == rewritten
    assert build_flags.knobs_of(parse(rewritten)).items() >= knobs.items()


def test_dash_i_adds_to_the_directories_in_force(tmp_path):
    wb.init(include_dirs=["/initial"])
    assert build_flags.options_of(parse(f"-I {tmp_path}")).include_dirs == (str(tmp_path), "/initial")
    with pytest.raises(wb.OptionError, match="there is no directory"):
        build_flags.options_of(parse(f"-I {tmp_path}/absent"))


def test_a_knob_given_twice_is_refused():
    with pytest.raises(wb.OptionError, match="knob B is given twice"):
        build_flags.knobs_of(parse("--knob B=1 --knob B=2"))
