from workbench.options import config, resolve


def test_set_get_show_unset_and_reset(workbench):
    assert workbench("config", "set", "fast-math", "on") == (0, "", "")
    workbench("config", "set", "compiler_flags", "-a 'b c'")
    assert (resolve().fast_math, resolve().compiler_flags) == (True, ("-a", "b c"))
    assert workbench("config", "get", "ftz")[1] == "on\n"
    assert ["fast_math", "on", str(config.path())] in [line.split() for line in workbench("config")[1].splitlines()]
    workbench("config", "unset", "fast_math")
    assert config.read() == {"compiler_flags": ["-a", "b c"]}
    workbench("config", "reset")
    assert config.read() == {}


def test_a_bad_value_saves_nothing(workbench):
    status, _, errors = workbench("config", "set", "cpp_standard", "20abc")
    assert (status, config.path().exists()) == (2, False)
    assert "one of 11, 14" in errors
    assert "config set NAME VALUE" in workbench("config", "set", "debug")[2]


def test_a_setting_that_the_environment_hides_is_pointed_out(workbench, monkeypatch):
    monkeypatch.setenv("WB_DEBUG", "off")
    assert "WB_DEBUG is set" in workbench("config", "set", "debug", "on")[2]


def test_a_broken_file_is_not_overwritten_and_can_be_mended(workbench):
    config.write({"from_a_newer_version": 1})
    assert workbench("config", "unset", "from_a_newer_version")[0] == 0
    config.path().write_text("{ broken")
    assert workbench("config", "set", "debug", "on")[0] == 2
    assert config.path().read_text() == "{ broken"
    assert workbench("config", "reset")[0] == workbench("config")[0] == 0
