"""A report's page in the headless Chromium that is on PATH, with no network."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    """A browser context, whose pages may read the clipboard."""
    if not (program := shutil.which("chromium")):
        raise RuntimeError("Chromium is not on PATH; on Debian, `apt-get install chromium`")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])
        viewport = {"width": 1360, "height": 900}
        yield browser.new_context(viewport=viewport, offline=True, permissions=["clipboard-read", "clipboard-write"])
