import shutil
from itertools import pairwise

import pytest
from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="no chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def page(browser):
    with browser.new_context(offline=True) as context:
        yield context.new_page()


def test_it_opens_offline_and_asks_for_nothing(page, audit, tmp_path):
    audit.save(tmp_path)
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto((tmp_path / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [page.url]
    assert complaints == []
    assert page.locator("nav a").count() == 6
    assert page.locator("#check-leaks code").inner_text() == "outsample split"


@pytest.mark.parametrize("report", ["audit", "awkward"])
def test_nothing_overflows_a_phone(page, request, report):
    page.set_viewport_size({"width": 360, "height": 740})
    page.set_content(request.getfixturevalue(report).to_html())
    page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.parametrize("width", [360, 700, 1200])
def test_tick_labels_do_not_touch(page, audit, width):
    page.set_viewport_size({"width": width, "height": 740})
    page.set_content(audit.to_html())
    boxes = [label.bounding_box() for label in page.locator(".curves .x-ticks:visible span").all()]
    assert len(boxes) >= 3
    assert all(left["x"] + left["width"] < right["x"] for left, right in pairwise(boxes))


def test_tabs_switch_and_print_the_first(page, audit):
    page.set_content(audit.to_html())
    shown = page.locator(".panel-name:visible")
    assert shown.all_inner_texts() == ["resnet.encoder.stages.2.layers.4"]
    page.locator("label", has_text="pooled").click()
    assert shown.all_inner_texts() == ["pooled"]
    page.keyboard.press("ArrowLeft")
    assert shown.all_inner_texts() == ["resnet.encoder.stages.3.layers.2"]
    page.emulate_media(media="print")
    assert shown.all_inner_texts() == ["resnet.encoder.stages.2.layers.4"]


def test_dark_mode_is_for_screens_only(page, audit):
    def red_of_background(**media):
        page.emulate_media(**media)
        return int(page.evaluate(r"getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]"))

    page.set_content(audit.to_html())
    assert red_of_background(color_scheme="light") > 240
    assert red_of_background(color_scheme="dark") < 40
    assert red_of_background(color_scheme="dark", media="print") == 255


def test_labels_stay_text(page, awkward, awkward_labels):
    page.set_content(awkward.to_html())
    assert page.locator("#escaped").count() == 0
    assert page.get_by_text("bold", exact=True).count() == 0
    for place in ("h1", ".finding", "table", ".rows", ".curves .legend", ".cloud .legend", ".strips", ".excerpt"):
        text = page.locator(place).first.inner_text()
        assert all(label in text for label in awkward_labels), place


def test_a_notebook_keeps_its_styles_and_links_stay_in_the_frame(page, audit, tmp_path):
    notebook = tmp_path / "notebook.html"
    notebook.write_text(f'<meta charset="utf-8"><h1>Notebook</h1>{audit._repr_html_()}', encoding="utf-8")
    page.goto(notebook.as_uri())
    frame = page.frame_locator("iframe")
    frame.locator(".answers a").last.click()
    assert frame.locator(":target").get_attribute("id") == "check-unseen"
    assert page.evaluate("getComputedStyle(document.querySelector('h1')).fontWeight") == "700"
