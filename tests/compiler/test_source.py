import codecs

import pytest

import workbench as wb
from tests.support.builds import kernel
from workbench import compiler
from workbench.compiler import source

TEXT = r"""// café
#define TWICE(x) \
  (2 * (x))
__global__ void k(float* o) {
  o[0] = TWICE(o[1]);
  printf("é");
}
"""
SAVED = {
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "bom": codecs.BOM_UTF8 + TEXT.encode(),
    "latin-1": TEXT.encode("latin-1"),
    "utf-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be with no mark": TEXT.encode("utf-16-be"),
    "utf-32": TEXT.encode("utf-32"),
}


@pytest.mark.parametrize("form", SAVED)
def test_any_encoding_or_line_ending_under_any_path_gives_the_same_build(form, tmp_path):
    plain, other = tmp_path / "k.cu", tmp_path / "my kernels (é)" / "k.cu"
    other.parent.mkdir()
    plain.write_text(TEXT, encoding="utf-8")
    other.write_bytes(SAVED[form])
    expected, got = wb.compile(plain).build, wb.compile(other, offline_cache=False).build
    assert (got.key, got.ptx, got.entries) == (expected.key, expected.ptx, expected.entries)
    assert bool(got.notes) == (form not in ("crlf", "cr", "bom"))


def test_a_file_name_with_spaces_keeps_its_lines(tmp_path):
    path = tmp_path / "my kernel (é).cu"
    path.write_text(TEXT, encoding="utf-8")
    module = wb.compile(str(path))
    for listing in (compiler.ptx_listing, compiler.sass_listing):
        assert {5, 6} <= {line.source_line for line in listing(module.build, module["k"].entry)}


def test_characters_from_slides_are_mended_with_a_note():
    pasted = "\ufeff__global__\xa0void k(float* o) {\n  o\u200b[0] = \u22121; printf(“a ‘b’\\n”, ‘c’);\n}"
    typed = "__global__ void k(float* o) {\n  o[0] = -1; printf(\"a ‘b’\\n\", 'c');\n}"
    module = wb.compile(pasted)
    assert module.build.ptx == wb.compile(typed).build.ptx
    assert "U+00A0 (no-break space), first on line 1, was read as its plain form." in module.build.notes
    assert "U+200B (zero width space), first on line 2, was left out." in module.build.notes


def test_a_markdown_fence_is_left_out_and_lines_keep_their_numbers():
    with pytest.raises(wb.CompileError, match='line 3: identifier "nope"'):
        wb.compile(f"```cuda{kernel('')}__device__ int x = nope;\n```\n")
    assert "fence" in wb.compile(f"```cpp{kernel('')}```").build.notes[0]


def test_strings_and_comments_are_left_as_they_are():
    text = 'printf("“a”\xa0"); // it’s “fine”\n/* \u200b */ R"x(”")x"'
    assert source.clean(compiler.Source(text)) == (text, ())


@pytest.mark.parametrize(("character", "named"), [("–", "U+2013 (en dash)"), ("\0", "U+0000"), ("\x1b", "U+001B")])
def test_a_character_with_no_safe_reading_is_named_with_its_place(character, named):
    with pytest.raises(wb.CompileError, match="ine 2, column 38") as caught:
        wb.compile(kernel(f"o[0] = {character}1;"))
    assert named in str(caught.value)


def test_what_is_not_source_is_refused(tmp_path):
    (tmp_path / "binary.cu").write_bytes(b"\x7fELF" + bytes(100))
    with pytest.raises(wb.CompileError, match="not a text file"):
        wb.compile(tmp_path / "binary.cu")
    with pytest.raises(wb.CompileError, match=r"missing\.cu cannot be read: No such file"):
        wb.compile("missing.cu")
    with pytest.raises(wb.CompileError, match="got int"):
        wb.compile(7)


def test_source_past_the_limit_is_refused(tmp_path):
    text = " " * (source.MAX_SOURCE_BYTES + 1)
    (tmp_path / "large.cu").write_text(text)
    for given in (text, tmp_path / "large.cu"):
        with pytest.raises(wb.CompileError, match="larger than the limit of 8 MiB"):
            wb.compile(given)


@pytest.mark.parametrize("name", ["", "/etc/a.h", "../a.h", "a\n.h"])
def test_a_kept_file_needs_a_relative_name(name):
    with pytest.raises(wb.OptionError, match="cannot name a file"):
        compiler.keep_file(name, "")


@pytest.mark.parametrize("stray", ["\u200b", "\u200e", "\xad", "// coding: latin-1 µ"])
def test_valid_utf_8_is_never_taken_for_another_encoding(stray):
    text = f"{stray}\n__global__ void k(int* y) {{\n  y[0] = 1;{stray}\n}}\n"
    assert source.decode(text.encode(), "k.cu") == (text, "UTF-8")


def test_a_suffix_in_capitals_names_a_file(tmp_path):
    (tmp_path / "K.CU").write_text(TEXT, encoding="utf-8")
    assert list(wb.compile(str(tmp_path / "K.CU")).kernels) == ["k"]
