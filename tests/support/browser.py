"""The web page in a real browser, for tests and benchmarks."""

import base64
import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Browser, Page, sync_playwright

TIMEOUT_MS = 180_000

_OFFLINE_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
# These keep the keyboard focus in the page.
_FIREFOX_PREFERENCES: dict[str, str | float | bool] = {
    "browser.download.alwaysOpenPanel": False,
    "browser.download.panel.shown": True,
    "focusmanager.testmode": True,
}
_CAPTURE_BLOB_SCRIPT = f"""() => {{
    const createObjectURL = URL.createObjectURL;
    window.downloadedBase64 = new Promise((resolve, reject) => {{
        setTimeout(reject, {TIMEOUT_MS}, new Error("The page started no download."));
        URL.createObjectURL = (blob) => {{
            URL.createObjectURL = createObjectURL;
            resolve(blob.bytes().then((bytes) => bytes.toBase64()));
            return createObjectURL(blob);
        }};
    }});
}}"""


@contextmanager
def launch_chromium(program: str) -> Iterator[Browser]:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_OFFLINE_FLAGS)
        yield browser
        browser.close()


@contextmanager
def launch_firefox(program: str) -> Iterator[Browser]:
    """Drive an unpatched Firefox through WebDriver BiDi."""
    with sync_playwright() as playwright:
        browser = playwright.firefox.launch(
            channel="moz-firefox", executable_path=program, firefox_user_prefs=_FIREFOX_PREFERENCES
        )
        yield browser
        browser.close()


def wait_until_idle(page: Page, state: str = "ready") -> None:
    """Wait until the page has no running task and has painted a frame."""
    idle_selector = "body:is([data-state=ready], [data-state=failed])"
    body = page.wait_for_selector(idle_selector, state="attached", timeout=TIMEOUT_MS)
    assert body
    assert body.get_attribute("data-state") == state, page.text_content("#error-text")
    page.evaluate("new Promise(requestAnimationFrame)")


def open_sample(page: Page, title: str) -> None:
    page.get_by_role("button", name=title).click()
    wait_until_idle(page)


def upload(page: Page, content: str | bytes, state: str = "ready", name: str = "table.csv") -> None:
    buffer = content.encode() if isinstance(content, str) else content
    page.set_input_files("#file", {"name": name, "mimeType": "text/csv", "buffer": buffer})
    wait_until_idle(page, state)


def download_bytes(page: Page, by_key: bool = False) -> bytes:
    def request_download() -> None:
        if by_key:
            page.keyboard.press("d")
        else:
            page.get_by_role("button", name="Download").click()

    # Over BiDi, Playwright ignores the events of a download that is not a navigation.
    if page.context.browser and page.context.browser.browser_type.name == "firefox":
        page.evaluate(_CAPTURE_BLOB_SCRIPT)
        request_download()
        return base64.b64decode(page.evaluate("window.downloadedBase64"))
    with page.expect_download(timeout=TIMEOUT_MS) as download:
        request_download()
    return Path(download.value.path()).read_bytes()


def download_rows(page: Page, by_key: bool = False) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(download_bytes(page, by_key).decode(), newline="")))
