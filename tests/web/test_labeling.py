"""The labeling view, from upload to download."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import (
    download_bytes,
    download_rows,
    open_sample,
    upload,
    wait_until_idle,
)
from tests.support.web import (
    CAT_AND_DOG,
    GRAY,
    MIDDLE_ROW,
    PATCH_SIZE,
    capture_plot,
    count_pixels,
    get_class_options,
    get_classes,
    get_column,
    get_diagnostics,
    get_selected_row,
    label_middle_point,
    make_patch_table,
    press_until_focused,
    set_slider_value,
)

ERROR_COLOR = [200, 30, 60]


def test_clicked_label_is_downloaded_and_can_be_reopened(page, http):
    graphs = http.get("/v1/graphs").json()
    urls = []
    page.on("request", lambda request: urls.append(request.url))
    upload(page, CAT_AND_DOG)
    assert page.locator("#features label:has(:checked)").all_inner_texts() == ["x", "y"]
    label_middle_point(page, "007")
    expect(page.locator("#point")).to_contain_text(f"Row {MIDDLE_ROW + 2}")
    expect(page.locator("#point")).to_contain_text(f"item {MIDDLE_ROW}")

    rows = download_rows(page)
    assert list(rows[0]) == ["name", "x", "y", "species", "prediction", "confidence"]
    assert (
        get_column(rows, "prediction")
        == ["cat"] * PATCH_SIZE + ["007"] * PATCH_SIZE + ["dog"] * PATCH_SIZE
    )
    assert [label for label in get_column(rows, "species") if label] == ["cat", "007", "dog"]
    assert rows[MIDDLE_ROW]["species"] == "007"

    upload(page, download_bytes(page))
    expect(page.locator("#status")).to_have_text("72 predicted from 3 labels.")
    assert page.locator("#features label:has(:checked)").all_inner_texts() == ["x", "y"]
    assert http.get("/v1/graphs").json() == graphs
    assert all(url.removeprefix("blob:").startswith(page.url) for url in urls)


def test_slider_results_match_service(page, http):
    open_sample(page, "Two moons")
    before = get_diagnostics(page), capture_plot(page)
    page.get_by_role("slider", name="Radius ε").fill("38")
    page.get_by_role("slider", name="Power s").press("Home")
    wait_until_idle(page)
    assert get_diagnostics(page)["Power s"] == "0.5"
    assert float(get_diagnostics(page)["Spikiness"]) > 0.8 > float(before[0]["Spikiness"])
    expect(page.locator("#warnings")).to_contain_text("collapsed")
    expect(page.locator("#suspects button")).to_have_count(0)
    assert capture_plot(page) != before[1]

    set_slider_value(page, "Radius ε", 0.25)
    set_slider_value(page, "Power s", 2.5)
    rows = download_rows(page)
    request = {
        "points": [[float(row["x"]), float(row["y"])] for row in rows],
        "labels": [row["label"] or None for row in rows],
    }
    response = http.post("/v1/propagate", json={**request, "s": 2.5, "epsilon": 0.25}).json()
    assert get_column(rows, "prediction") == [name or "" for name in response["predictions"]]
    confidence = [float(cell) if cell else None for cell in get_column(rows, "confidence")]
    assert confidence == pytest.approx(response["confidence"], abs=1e-4)


def test_unreached_points_are_gray_and_have_empty_cells(page):
    upload(page, CAT_AND_DOG)
    assert count_pixels(page, GRAY) == 0
    set_slider_value(page, "Radius ε", 1.5)
    assert 20 * PATCH_SIZE < count_pixels(page, GRAY) < 70 * PATCH_SIZE
    expect(page.locator("#class-notes")).to_have_text("25 rows unreached.")
    middle = download_rows(page)[MIDDLE_ROW]
    assert (middle["prediction"], middle["confidence"]) == ("", "")


def test_stale_result_cannot_be_downloaded(page):
    upload(page, CAT_AND_DOG)
    page.click("#scatter")
    # In one JavaScript task, so that no response can arrive in between.
    state_during_request = page.evaluate("""() => {
        document.querySelector("#point-classes [value=cat]").click();
        return [document.body.dataset.state, document.querySelector("#download").disabled];
    }""")
    assert state_during_request == ["working", True]
    wait_until_idle(page)

    set_slider_value(page, "Power s", 1e7, "failed")
    expect(page.get_by_role("alert")).to_be_visible()
    expect(page.locator("#download")).to_be_disabled()
    assert get_diagnostics(page) == {}
    assert count_pixels(page, GRAY) > 50 * PATCH_SIZE
    set_slider_value(page, "Power s", 2)
    expect(page.locator("#error")).to_be_hidden()
    assert download_rows(page)[MIDDLE_ROW]["species"] == "cat"


def test_response_during_click_does_not_cancel_click(page):
    upload(page, CAT_AND_DOG)
    page.click("#scatter")
    page.locator("#picker").get_by_role("option", name="dog").hover()
    page.mouse.down()
    page.dispatch_event("#graph", "change")
    wait_until_idle(page)
    page.mouse.up()
    expect(page.locator("#point-summary")).to_have_text("Labeled dog.")


def test_suspect_label_is_marked_and_corrected_by_keyboard(page):
    labels = dict.fromkeys(range(0, PATCH_SIZE, 3), "cat") | dict.fromkeys(
        range(PATCH_SIZE, 50, 3), "dog"
    )
    upload(page, make_patch_table(labels | {12: "dog"}, count=2))
    expect(page.locator("#suspects button").first).to_contain_text("Row 14")
    assert count_pixels(page, ERROR_COLOR) > 0
    page.focus("#scatter")
    page.keyboard.press("s")
    expect(page.locator("#point-summary")).to_have_text(
        "Labeled dog, but the other labels predict cat."
    )
    page.keyboard.press("1")
    wait_until_idle(page)
    expect(page.locator("#suspects button")).to_have_count(0)
    assert count_pixels(page, ERROR_COLOR) == 0
    page.keyboard.press("Control+z")
    wait_until_idle(page)
    assert download_rows(page)[12]["species"] == "dog"
    page.focus("#scatter")
    page.keyboard.press("Delete")
    wait_until_idle(page)
    assert [download_rows(page)[12][name] for name in ("species", "prediction")] == ["", "cat"]


def test_full_workflow_needs_only_keyboard(page):
    with page.expect_file_chooser() as chooser:
        # Inside the block, so that the listener is registered before Enter is pressed.
        press_until_focused(page, "drop-zone")
        page.keyboard.press("Enter")
    table = "".join(line.rpartition(",")[0] + "\n" for line in make_patch_table().splitlines())
    chooser.value.set_files({"name": "a.csv", "mimeType": "text/csv", "buffer": table.encode()})
    expect(page.locator("#status")).to_contain_text("No labels yet", timeout=60_000)
    wait_until_idle(page)
    press_until_focused(page, "scatter")
    page.keyboard.press("n")
    assert page.inner_text("#point-title") == page.locator("#suggested bdi").first.inner_text()
    page.keyboard.press("Escape")
    for name, keys in {"middle": ["ArrowUp"], "right": ["ArrowRight"] * 3}.items():
        for key in [*keys, "Enter"]:
            page.keyboard.press(key)
        page.keyboard.type(f"{name}\n")
        wait_until_idle(page)
    rows = download_rows(page, by_key=True)
    assert rows[MIDDLE_ROW]["label"] == "middle"
    assert (
        get_column(rows, "prediction")[PATCH_SIZE:]
        == ["middle"] * PATCH_SIZE + ["right"] * PATCH_SIZE
    )


@pytest.mark.parametrize("column", [0, 3])
def test_reading_pane_shows_whole_text_in_any_column(page, column):
    def make_cells(row):
        cells = [f"code-{row}", f"site-{row}", f"batch-{row}"]
        return [
            *cells[:column],
            f"Ticket {row} says: {'my card is late and ' * 10}end",
            *cells[column:],
        ]

    header, *lines = CAT_AND_DOG.splitlines()
    rows = [",".join([*make_cells(row), line]) for row, line in enumerate(lines)]
    upload(page, "\n".join([f"a,b,c,d,{header}", *rows]))
    page.click("#scatter")
    text = page.locator("#point-texts dd")
    expect(text).to_have_text(make_cells(MIDDLE_ROW)[column])
    expect(text).to_be_in_viewport(ratio=1)
    assert text.evaluate("node => node.scrollWidth <= node.clientWidth")
    expect(page.locator("#point-features")).to_contain_text(f"batch-{MIDDLE_ROW}")


def test_reading_pane_shows_probabilities_and_nearest_labeled_rows(page, http):
    table = make_patch_table({0: "cat", 20: "cat", PATCH_SIZE: "fox", 70: "dog"})
    upload(page, table)
    page.click("#scatter")
    expect(page.locator("#neighbors .name")).to_have_text(["Row 27", "Row 22", "Row 2", "Row 72"])
    expect(page.locator("#neighbors .class-name")).to_have_text(["fox", "cat", "cat", "dog"])
    request = http.post("/v1/tables/read", json={"file": table, "target": "species"}).json()
    request = {"points": request["points"], "labels": request["labels"], "top_k": 3}
    response = http.post("/v1/propagate", json=request).json()
    assert get_class_options(page)[0] == response["top_classes"][MIDDLE_ROW][0] == "fox"
    expected = f"{response['top_probabilities'][MIDDLE_ROW][0]:.0%}"
    expect(page.locator("#point-classes .probability").first).to_have_text(expected)


def test_digit_key_assigns_class_of_that_name(page):
    upload(page, make_patch_table({0: "0", 2 * PATCH_SIZE: "1"}))
    page.click("#scatter")
    for digit in "10":
        page.keyboard.press(digit)
        expect(page.locator("#point-summary")).to_have_text(f"Labeled {digit}.")


def test_labels_are_never_markup_or_formulas(page):
    markup = "<img src=x onerror=alert(1)>"
    upload(
        page,
        make_patch_table({0: markup, 2 * PATCH_SIZE: "__proto__"}).replace("name", "<b>name</b>"),
    )
    label_middle_point(page, "=1+1")
    assert set(get_classes(page)) == {markup, "__proto__", "=1+1"}
    expect(page.locator("#point-features")).to_contain_text("<b>name</b>")
    expect(page.locator("main img, main b")).to_have_count(0)
    rows = download_rows(page)
    assert get_column(rows, "prediction")[::PATCH_SIZE] == [markup, "'=1+1", "__proto__"]
    assert rows[MIDDLE_ROW]["species"] == "'=1+1"


def test_narrow_touch_screen_needs_no_horizontal_scroll(open_page, browser):
    if browser.browser_type.name == "firefox":
        pytest.skip("Playwright sends no taps over BiDi.")
    page = open_page(viewport={"width": 340, "height": 700}, has_touch=True, device_scale_factor=2)
    upload(
        page,
        make_patch_table({0: "a very long class name " * 6, 2 * PATCH_SIZE: "dog"}),
        name="x" * 90,
    )
    page.tap("#scatter")
    page.locator("#picker").get_by_role("option", name="dog").tap()
    wait_until_idle(page)
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    assert download_rows(page)[MIDDLE_ROW]["species"] == "dog"


def test_large_sample_supports_zoom_labeling_and_download(open_page):
    page = open_page(device_scale_factor=2)
    open_sample(page, "Spirals")
    fitted = capture_plot(page)
    assert count_pixels(page, [255, 255, 255]) < 0.9 * page.evaluate(
        "scatter.width * scatter.height"
    )
    page.hover("#scatter")
    page.mouse.down()
    page.mouse.move(500, 200, steps=3)
    page.mouse.up()
    expect(page.locator("#point")).to_be_hidden()
    dragged = capture_plot(page)
    page.get_by_label("Zoom in").click()
    assert len({fitted, dragged, capture_plot(page)}) == 3
    page.get_by_role("button", name="Fit").click()
    assert capture_plot(page) == fitted

    page.locator("#suggested button").first.click()
    row = get_selected_row(page)
    arms = ["north", "east", "south", "west"]
    page.locator("#picker").get_by_role("option", name=arms[row % 4]).click()
    wait_until_idle(page)
    rows = download_rows(page)
    assert len(rows) == 70_000
    assert rows[row]["label"] == arms[row % 4]
    assert sum(row["prediction"] == arms[index % 4] for index, row in enumerate(rows)) > 0.8 * len(
        rows
    )
