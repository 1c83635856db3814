import workbench as wb


def test_show_and_clear(workbench):
    wb.init(cache_dir="kept here")
    wb.compile("__global__ void a() {}")
    wb.compile("__global__ void b() {}")
    assert "entries    2\n" in workbench("cache")[1]
    assert workbench("cache", "clear")[1].startswith("Deleted 2 entries")
    assert "entries    0\n" in workbench("cache", "show")[1]
