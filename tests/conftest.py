"""Fixtures that tests of several packages share."""

import gc
import os
import shutil

import pytest

from fitwell.core.garbage import THRESHOLDS

gc.set_threshold(*THRESHOLDS)


@pytest.fixture(scope="session")
def browser():
    """Headless Chromium under Playwright. Open a page with `browser.new_page()`, and close it afterwards."""
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium")
    if program is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("There is no `chromium` on PATH.")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=[*quiet, "--disable-gpu", "--no-first-run"])
        yield chromium
        chromium.close()
