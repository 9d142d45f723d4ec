from playwright.sync_api import sync_playwright


def test_reference_page_runs_example_without_external_requests(server, chromium_program):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium_program)
        page = browser.new_page()
        addresses = []
        page.on("request", lambda request: addresses.append(request.url))
        page.goto(f"{server.url}/docs")
        page.locator('[data-path="/v1/propagate"]').click()
        with page.expect_response("**/v1/propagate", timeout=120_000) as response:
            page.get_by_role("button", name="Execute").click()
        assert response.value.status == 200
        browser.close()
    assert all(address.startswith((server.url, "data:")) for address in addresses)
