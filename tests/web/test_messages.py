"""Errors and warnings in the page's own terms."""

import pytest
from playwright.sync_api import expect

from api_schemas.errors import make_error_detail
from tests.support.browser import upload
from tests.support.web import CAT_AND_DOG, set_slider_value

FORMAT_MESSAGE = """async (detail) => {
    const { formatMessage } = await import("/static/messages.js");
    return formatMessage(detail, (row) => [2, 1500][row]);
}"""
RENDER_WARNINGS = """async (warnings) => {
    const { renderWarnings } = await import("/static/messages.js");
    renderWarnings(document.getElementById("warnings"), warnings);
}"""


def test_references_are_formatted_as_control_labels_and_row_numbers(page):
    upload(page, CAT_AND_DOG)
    cases = [
        (t"Set {('s', 4):option}.", "Set “Power s” = 4."),
        (t"{('standardize', True):option}", "“Standardize the features” on"),
        (t"{('method', 'principal'):option}", "“Projection” = “Principal axes”"),
        (t"{'target':option}, {1:row}", "“Label column”, row 1,500"),
        (t"See {'audit':operation}.", "See “Suspect labels”."),
        # Neither has a control in this view.
        (t"{('metric', 'cosine'):option}, {'kernel':option}", '`metric` = "cosine", `kernel`'),
        # The row is unknown, so the page falls back to `message`.
        (t"{'s':option}, {2:row}", "`s`, row 2"),
        # Plain text is never parsed.
        ("`s`, row 1", "`s`, row 1"),
    ]
    for message, expected in cases:
        detail = make_error_detail("invalid_value", message).model_dump()
        assert page.evaluate(FORMAT_MESSAGE, detail) == expected


def test_warning_is_inserted_as_text(page):
    markup = "<img src=x>"
    warning = make_error_detail("collapsed", t"{markup} {markup:option}").model_dump()
    page.evaluate(RENDER_WARNINGS, [warning, {"message": markup}])
    assert page.locator("#warnings li").all_text_contents() == [f"{markup} `{markup}`", markup]
    expect(page.locator("#warnings img")).to_have_count(0)


def test_service_error_names_the_slider(page):
    upload(page, CAT_AND_DOG)
    set_slider_value(page, "Power s", 1e7, "failed")
    expect(page.get_by_role("alert")).to_contain_text("“Power s”")


@pytest.mark.parametrize(("field", "expected"), [("values", "row 5"), ("queries", "row 4")])
def test_regression_error_rows_are_numbered_as_in_the_file(page, field, expected):
    error = make_error_detail("invalid_value", "Invalid.", field, row=1).model_dump()
    page.route(
        "**/v1/kernel-regression", lambda route: route.fulfill(status=422, json={"error": error})
    )
    upload(page, "Title\nx,price\n0.5,1.5\n1.5,\n2.5,3.25\n3.5,4.75\n", "failed")
    expect(page.get_by_role("alert")).to_contain_text(f", {expected}: Invalid.")
