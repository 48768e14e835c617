"""The page in a real browser: Chromium from the PATH, driven by Playwright."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

import martingauge as mg

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]

pytestmark = pytest.mark.skipif(
    CHROMIUM is None and "CI" not in os.environ, reason="Chromium is not installed"
)


def assert_reads_well(path):
    with sync_playwright() as playwright:
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # Chromium's sandbox refuses root
        browser = playwright.chromium.launch(
            executable_path=CHROMIUM, args=QUIET, chromium_sandbox=not is_root
        )
        page = browser.new_page()
        complaints, requests = [], []
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("dialog", complaints.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())

        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            for drawn in ("svg text", "math"):
                assert page.locator(drawn).first.bounding_box()["height"] >= 8
        assert page.evaluate(
            """[...document.querySelectorAll('a[href^="#"]')]
               .every(link => document.getElementById(link.hash.slice(1)))"""
        )
        assert page.pdf().startswith(b"%PDF")
        assert complaints == []
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        browser.close()


def test_a_page_with_one_of_everything(specimen, tmp_path):
    assert_reads_well(specimen("<script>alert(1)</script>" + "long" * 20).save(tmp_path))


@pytest.mark.slow
def test_the_page_of_verify(tmp_path):
    page = mg.verify(effort="quick").save(tmp_path)
    assert_reads_well(page)
    assert '<div class="formula"><code>' not in page.read_text("utf-8"), "a formula is not typeset"
