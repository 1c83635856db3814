import subprocess
import sys
import threading

import pytest

import workbench as wb
from workbench.errors import WorkbenchWarning
from workbench.options import OPTIONS, config, resolve


@pytest.fixture(autouse=True)
def own_config(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))


def test_each_source_overrides_those_below_it(monkeypatch):
    def seen(**keywords):
        options = resolve(keywords)
        return options.gpu_max_reg, options.origin("gpu_max_reg")

    assert seen() == (0, "the default")
    config.write({"gpu_max_reg": 24})
    assert seen() == (24, str(config.path()))
    monkeypatch.setenv("WB_GPU_MAX_REG", "32")
    assert seen() == (32, "WB_GPU_MAX_REG")
    wb.init(gpu_max_reg=40)
    assert seen() == (40, "wb.init")
    with wb.using(gpu_max_reg=48):
        assert seen() == (48, "wb.using")
        assert seen(gpu_max_reg=56) == (56, "a keyword")
    assert seen() == (40, "wb.init")


def test_init_merges_forgets_and_resets():
    wb.init(fast_math=True, debug=True)
    assert wb.init(arch="sm_80").fast_math
    assert not wb.init(fast_math=None).fast_math
    with pytest.raises(wb.OptionError):
        wb.init(reset=True, lto="maybe")
    assert wb.init().debug
    assert not wb.init(reset=True).debug


def test_using_holds_for_its_own_thread():
    seen = []
    with wb.using(debug=True):
        thread = threading.Thread(target=lambda: seen.append(resolve().debug))
        thread.start()
        thread.join()
    assert seen == [False]


def test_an_option_that_is_given_beats_one_that_is_implied():
    wb.init(ftz=False)
    options = resolve({"fast_math": True})
    assert (options.ftz, options.prec_div, options.origin("prec_div")) == (False, False, "implied by fast_math")


@pytest.mark.parametrize(("text", "on"), [("true", True), ("ON", True), ("1", True), ("off", False)])
def test_switches_in_the_environment(text, on, monkeypatch):
    monkeypatch.setenv("WB_FAST_MATH", text)
    assert resolve().fast_math is on


def test_an_empty_variable_is_unset_and_an_unknown_one_warns(monkeypatch):
    monkeypatch.setenv("WB_LINEINFO", "")
    monkeypatch.setenv("WB_FASTMATH", "1")
    with pytest.warns(WorkbenchWarning, match="WB_FASTMATH is no workbench option.*WB_FAST_MATH"):
        assert resolve().lineinfo


@pytest.mark.parametrize("name", OPTIONS)
def test_every_option_has_a_variable_and_can_be_saved(name, monkeypatch):
    row = OPTIONS[name]
    value = row.parse("/a b", "") if row.default in (None, ()) else row.default
    monkeypatch.delenv(row.variable, raising=False)
    config.write({name: value})
    assert (getattr(resolve(), name), resolve().origin(name)) == (value, str(config.path()))
    monkeypatch.setenv(row.variable, row.kind.format(value))
    assert (getattr(resolve(), name), resolve().origin(name)) == (value, row.variable)


def test_a_bad_variable_names_the_source_the_value_and_what_is_allowed(monkeypatch):
    monkeypatch.setenv("WB_CPP_STANDARD", "20abc")
    with pytest.raises(wb.OptionError, match=r"WB_CPP_STANDARD: cpp_standard cannot be '20abc'. Give one of 11, 14"):
        wb.compile("")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cuda_jit_opt_level": -2}, "wb.init: cuda_jit_opt_level cannot be -2. Give a whole number from 0 to 4"),
        ({"fastmath": True}, "no option 'fastmath'. Did you mean fast_math"),
        ({"gpu_max_reg": 32.5}, "cannot be 32.5"),
        ({"gpu_max_reg": True}, "cannot be True"),
        ({"compile_timeout": "nan"}, "seconds above 0"),
        ({"arch": "hopper"}, "such as sm_80"),
        ({"device": "gpu"}, "auto, sim, or a GPU's index"),
        ({"compiler_flags": "'open"}, "split as a shell would"),
        ({"cache_dir": b"bytes"}, "Give a path"),
    ],
)
def test_values_parse_strictly(options, message):
    with pytest.raises(wb.OptionError, match=message):
        wb.init(**options)


def test_importing_the_package_and_setting_options_loads_nothing_heavy():
    script = (
        "import sys, workbench; workbench.init(fast_math=True); "
        "print([name for name in ('numpy', 'cuda', 'cupy', 'IPython') if sys.modules.get(name) and "
        "getattr(sys.modules[name], '__file__', None)], 'libcuda' in open('/proc/self/maps').read())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[] False\n"
