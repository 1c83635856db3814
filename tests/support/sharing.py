"""A panel full of markup, and what it must show wherever it is opened."""

from playwright.sync_api import expect

from tests.support.lab import control, fact, pane
from tests.support.panels import EXP, EXP_CASE, MARKUP

# Markup reaches the panel through a comment, a compiler warning, a knob's value and a kernel's own output.
CELLS = [
    f"%load_ext workbench\n{EXP_CASE}",
    f"""%%cuda_kernel --knob BLOCK=128,[256],512 --knob 'NOTE=sizeof("{MARKUP}"),1' --case exp_case --sizes 256,512
{EXP.replace("    if (i", f'    if (i == 0) printf("{MARKUP}");{chr(10)}    if (i')}// {MARKUP}
#warning {MARKUP}""",
]


def assert_markup_is_text(panel):
    assert panel.locator('img[src="x"], script, a[href^="javascript"], [onerror]').count() == 0
    expect(panel).to_contain_text(MARKUP)


def assert_whole(panel):
    """The panel of `CELLS`, with BLOCK at 512."""
    expect(pane(panel, "Source")).to_contain_text("expf(x[i])")
    expect(pane(panel, "PTX")).to_contain_text("ex2.approx")
    expect(pane(panel, "SASS")).to_contain_text("MUFU.EX2")
    expect(fact(panel, "occupancy")).to_contain_text("block 512")
    expect(control(panel, "BLOCK")).to_have_attribute("aria-valuetext", "512")
    expect(panel.locator('[data-plot^="Error"] .scatterlayer .point')).to_have_count(2)
    expect(panel.locator("header")).to_contain_text("sm_90 · simulator")
    assert_markup_is_text(panel)


def assert_whole_without_script(output):
    for text in ("expf(x[i])", "ex2.approx", "MUFU.EX2", "BLOCK = 512", "registers", "simulator"):
        expect(output).to_contain_text(text)
    pictures = output.locator("img")
    expect(pictures).to_have_count(2)
    for picture in pictures.all():
        expect(picture).to_have_js_property("naturalWidth", 560)
    assert_markup_is_text(output)


def offline_page(browser, path, **settings):
    context = browser.new_context(**settings)
    page, problems = context.new_page(), []
    page.route("http*://**", lambda route: (problems.append(route.request.url), route.abort()))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.goto(path.as_uri())
    return page, problems
