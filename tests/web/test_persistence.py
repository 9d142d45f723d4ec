"""Edits persist across reloads, failures and versions. The API key does not."""

import json
from pathlib import Path

import pytest
from playwright.sync_api import expect

from api_schemas.tables import TableOptions
from service import tables
from tests.support.browser import download_bytes, download_rows, upload, wait_until_idle
from tests.support.web import (
    CAT_AND_DOG,
    MIDDLE_ROW,
    get_diagnostics,
    label_middle_point,
    make_patch_table,
    set_network,
    set_slider_value,
)

KEY = "sesame-ouvre-toi"
# The browser's storage and the download, after two edits in the page of commit bcc638d.
RELEASED_EDITS = json.loads(Path(__file__).with_name("released_edits.json").read_bytes())


def read_stored_edits(page):
    items = page.evaluate("({ ...localStorage })").items()
    return {key: value for key, value in items if key.startswith("fraclap.labels.")}


@pytest.fixture(scope="module")
def server_with_key(session_deployment):
    return session_deployment.start_server(api_key=KEY, max_text_bytes=2**20)


def test_edits_persist_per_table_across_reload(page):
    upload(page, CAT_AND_DOG)
    label_middle_point(page, "fox")
    page.reload()
    upload(page, make_patch_table({0: "cat"}))
    expect(page.locator("#classes")).not_to_contain_text("fox")
    upload(page, CAT_AND_DOG)
    page.locator("#features").get_by_label("y").uncheck()
    wait_until_idle(page)
    assert download_rows(page)[MIDDLE_ROW]["species"] == "fox"

    page.get_by_role("button", name="Discard edits").click()
    assert read_stored_edits(page) == {}
    page.get_by_role("button", name="Undo").click()
    wait_until_idle(page)
    assert download_rows(page)[MIDDLE_ROW]["species"] == "fox"


@pytest.mark.parametrize("case", RELEASED_EDITS, ids=lambda case: case["case"])
def test_edits_saved_by_released_version_are_loaded(page, case):
    page.evaluate("(items) => { Object.assign(localStorage, items); }", case["local_storage"])
    upload(page, case["file"])
    if case["chosen_column"]:
        page.get_by_label("Label column").select_option(case["chosen_column"])
        wait_until_idle(page)
    output = tables.open_sheet(download_bytes(page), TableOptions())
    labels = output.get_column(output.find_column(case["downloaded_column"]))
    assert labels == case["downloaded_labels"]

    page.get_by_role("button", name="Discard edits").click()
    assert read_stored_edits(page) == {}
    page.get_by_role("button", name="Undo").click()
    assert read_stored_edits(page) == case["local_storage"]


def test_reload_offers_to_resume_with_the_same_choices(page):
    header, *lines = CAT_AND_DOG.splitlines()
    sizes = {0: "small", 60: "large"}
    lines = [f"{sizes.get(row, '')},{line}" for row, line in enumerate(lines)]
    upload(page, "\n".join([f"size,{header}", *lines]), name="pets.csv")
    page.get_by_label("Label column").select_option("size")
    wait_until_idle(page)
    label_middle_point(page, "medium")
    page.locator("#features").get_by_label("y").uncheck()
    wait_until_idle(page)
    set_slider_value(page, "Power s", 3)
    expected = download_bytes(page)

    page.reload()
    page.get_by_role("button", name="Resume pets.csv").click()
    wait_until_idle(page)
    expect(page.get_by_label("Label column")).to_have_value("size")
    assert download_bytes(page) == expected

    page.reload()
    page.get_by_role("button", name="Forget").click()
    page.reload()
    expect(page.locator("#recent li")).to_have_count(0)


def test_changing_features_keeps_settings_and_undo(page):
    upload(page, CAT_AND_DOG)
    set_slider_value(page, "Power s", 3)
    page.get_by_label("Standardize").check()
    label_middle_point(page, "fox")
    page.get_by_role("button", name="Discard edits").click()
    page.locator("#features").get_by_label("y").uncheck()
    wait_until_idle(page)
    assert get_diagnostics(page)["Power s"] == "3"
    expect(page.get_by_label("Standardize")).to_be_checked()
    page.get_by_role("button", name="Undo").click()
    wait_until_idle(page)
    assert download_rows(page)[MIDDLE_ROW]["species"] == "fox"


@pytest.mark.parametrize("is_cache_usable", [True, False])
def test_points_that_left_the_cache_are_sent_again(
    open_page, http, server, request, is_cache_usable
):
    if not is_cache_usable:
        deployment = request.getfixturevalue("deployment")
        server = deployment.start_server(cache_bytes=1, memory_cache_bytes=1)
    page = open_page(server.url)
    table = CAT_AND_DOG.replace("item 1,0.5", "item 1,0.25")
    upload(page, table)
    # Deleting a graph purges all that is cached for its points.
    points = http.post("/v1/tables/read", json={"file": table, "target": "species"}).json()[
        "points"
    ]
    graph = server.http.post("/v1/graphs", json={"points": points}).json()
    server.http.delete(f"/v1/graphs/{graph['id']}").raise_for_status()
    set_network(page, log=[])
    label_middle_point(page, "fox")
    assert download_rows(page)[MIDDLE_ROW + 1]["prediction"] == "fox"
    paths = {entry["path"] for entry in page.evaluate("network.log")}
    assert ("v1/tables/read" in paths) == is_cache_usable


def test_edits_are_synchronized_between_tabs(page):
    other_page = page.context.new_page()
    other_page.goto(page.url)
    for tab in (page, other_page):
        upload(tab, CAT_AND_DOG)
    label_middle_point(other_page, "fox")
    expect(page.locator("#classes")).to_contain_text("fox")
    wait_until_idle(page)
    page.locator("#suggested button").first.click()
    page.keyboard.press("1")
    expect(other_page.locator("#edits")).to_contain_text("2 edits")


def test_full_storage_keeps_edits_and_prompts_before_unload(page):
    page.evaluate("""() => {
        for (let size = 2 ** 23; size >= 1; size /= 2) {
            try { localStorage.setItem(size, "x".repeat(size)); } catch {}
        }
    }""")
    upload(page, CAT_AND_DOG)
    label_middle_point(page, "fox")
    upload(page, CAT_AND_DOG)
    expect(page.locator("#edits")).to_contain_text("1 edit, not kept by this browser")
    with page.expect_event("dialog") as dialog:
        page.close(run_before_unload=True)
    assert dialog.value.type == "beforeunload"
    dialog.value.accept()


def test_connection_failure_loses_no_label(page):
    upload(page, CAT_AND_DOG)
    page.click("#scatter")
    set_network(page, loses="request")
    page.keyboard.press("2")
    wait_until_idle(page, "failed")
    expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    expect(page.locator("#download")).to_be_disabled()
    set_network(page, loses=None)
    page.get_by_role("button", name="Try again").click()
    wait_until_idle(page)
    assert download_rows(page)[MIDDLE_ROW]["species"] == "dog"


def test_api_key_is_requested_and_never_stored(open_page, server_with_key):
    page = open_page(server_with_key.url)
    page.get_by_role("button", name="Temperatures").click()
    page.get_by_role("button", name="Cancel").click()
    wait_until_idle(page, "failed")
    page.get_by_role("button", name="Try again").click()
    for key in ("wrong", KEY):
        expect(page.locator("#key-wrong")).to_be_visible(visible=key == KEY)
        page.fill("#key", key)
        page.keyboard.press("Enter")
    wait_until_idle(page)
    assert len(download_rows(page)) == 160

    storage = page.evaluate("JSON.stringify([localStorage, sessionStorage, document.cookie])")
    assert (
        "ouvre"
        not in storage + page.url + page.content() + page.input_value("#key") + server_with_key.log
    )


def test_oversized_table_error_names_the_setting(open_page, server_with_key):
    page = open_page(server_with_key.url, extra_http_headers={"Authorization": f"Bearer {KEY}"})
    upload(page, make_patch_table(count=1200), "failed")
    expect(page.get_by_role("alert")).to_contain_text("raise FRACLAP_MAX_TEXT_BYTES")
