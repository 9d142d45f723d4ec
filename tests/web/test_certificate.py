"""A certificate's sample is labeled blind, and its answers stay out of the fit."""

from playwright.sync_api import expect

from tests.support.browser import download_bytes, download_rows, upload, wait_until_idle
from tests.support.web import (
    PATCH_SIZE,
    draw_sample,
    get_class_options,
    get_column,
    get_selected_row,
    make_patch_table,
    press_keys,
    type_class,
)

CLASSES = ["cat", "dog", "fox"]
LABELS = {row: CLASSES[row // PATCH_SIZE] for row in range(0, 3 * PATCH_SIZE, 12)}
TABLE = make_patch_table(LABELS)


def verify_rows(page, count):
    answers = {}
    for _ in range(count):
        row = get_selected_row(page)
        answers[row] = CLASSES[row // PATCH_SIZE]
        press_keys(page, str(row // PATCH_SIZE + 1), "n")
    return answers


def test_sample_is_blind_survives_reload_and_matches_the_service(page, http):
    upload(page, TABLE)
    # A download has predictions in its cells.
    upload(page, download_bytes(page))
    plain_rows = download_rows(page)
    draw_sample(page, 20, precision=70)
    answers = verify_rows(page, 8)
    assert get_class_options(page) == CLASSES
    visible_text = page.inner_text("#point") + page.inner_text("#results")
    assert not any(
        word in visible_text.lower() for word in ("predict", "confidence", "%", "nearest")
    )
    expect(page.locator("#scatter")).to_be_hidden()
    page.keyboard.press("Space")
    expect(page.locator("#certificate-summary")).to_have_text("8 of 20 rows verified.")

    page.reload()
    page.get_by_role("button", name="Resume table.csv").click()
    wait_until_idle(page)
    wrong_row = get_selected_row(page)
    type_class(page, "owl")
    page.keyboard.press("n")
    answers |= {wrong_row: "owl"} | verify_rows(page, 11)
    page.keyboard.press("Enter")
    rows = download_rows(page, by_key=True)

    request = {
        "points": [[float(row["x"]), float(row["y"])] for row in rows],
        "labels": LABELS,
        "verified": answers,
        "sample_size": 20,
        "precision": 0.7,
    }
    accepted = http.post("/v1/certify", json=request).raise_for_status().json()["accepted"]
    assert 0 < len(accepted) < len(rows) - len(LABELS)
    assert [index for index, row in enumerate(rows) if row["accepted"] == "true"] == accepted
    assert get_column(rows, "verified") == [answers.get(row, "") for row in range(len(rows))]
    for name in ("species", "prediction", "confidence"):
        assert get_column(rows, name) == get_column(plain_rows, name)
    expect(page.locator("#certificate-summary")).to_contain_text(f"{len(accepted)} of 68 unlabeled")


def test_new_label_voids_the_certificate_and_keeps_the_answers(page):
    upload(page, TABLE)
    draw_sample(page, 3)
    answers = verify_rows(page, 3)
    page.keyboard.press("Enter")
    expect(page.locator("#certificate-warnings")).to_contain_text("Sample size")
    press_keys(page, "n", "Space")
    expect(page.locator("#certificate-summary")).to_contain_text("certifies nothing")
    assert "accepted" not in download_rows(page, by_key=True)[0]
    page.keyboard.press("Control+z")
    assert "accepted" in download_rows(page, by_key=True)[0]

    page.get_by_role("button", name="Turn the answers into labels").click()
    labels = get_column(download_rows(page, by_key=True), "species")
    assert {row: label for row, label in enumerate(labels) if label} == LABELS | answers
