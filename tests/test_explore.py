"""gvae explore, served on loopback and used in headless Chromium."""

import re
import shutil
import subprocess
from http.client import HTTPConnection

import numpy as np
import pytest
from PIL import Image

from helpers import GVAE, kind_of_block

pytest.importorskip("fastapi")


@pytest.fixture(scope="module")
def port(guided):
    with subprocess.Popen([*GVAE, "explore", guided.path], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield int(re.search(r"http://127\.0\.0\.1:(\d+)", server.stdout.readline())[1])
        finally:
            server.terminate()


def status(port, path, body=None, **headers):
    connection = HTTPConnection("127.0.0.1", port, timeout=30)
    connection.request("POST" if body else "GET", path, body, {"Content-Type": "application/json"} | headers)
    return connection.getresponse().status


def test_it_checks_the_host_and_its_input(port):
    assert status(port, "/model") == 200
    assert status(port, "/model", Host="elsewhere.test") == 400
    assert status(port, "/edit", '{"start": [1, 2], "changes": {}}') == 400
    assert status(port, "/edit", f'{{"start": {[0] * 10}, "changes": {{}}, "upload": "gone"}}') == 400
    assert status(port, "/encode", "not an image") == 400


def test_the_page_works_by_keyboard(port, blocks):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=chromium).new_page()
        asked, errors = [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", errors.append)

        def shown_after(action):
            old = page.locator("#picture").get_attribute("src")
            action()
            playwright.expect(page.locator("#picture")).not_to_have_attribute("src", old)
            with page.expect_download() as download:
                page.get_by_role("button", name="Download").press("Enter")
            return kind_of_block(np.array(Image.open(download.value.path()))[None, None] / 255)[0]

        page.goto(f"http://127.0.0.1:{port}/")
        playwright.expect(page.get_by_role("status")).to_contain_text("Drop an image")
        assert page.get_by_role("slider").count() == 10
        assert shown_after(lambda: page.set_input_files("#file", blocks / "tall/tall0.png")) == "tall"
        assert shown_after(lambda: page.get_by_label("z3 class_wide").press("End")) == "wide"
        playwright.expect(page.get_by_alt_text("The image that was opened")).to_be_visible()
        assert shown_after(lambda: page.get_by_role("button", name="Reset").press("Enter")) == "tall"
        dropped = page.evaluate_handle(
            "() => { const d = new DataTransfer(); d.items.add(new File(['x'], 'a.png')); return d; }"
        )
        page.dispatch_event("body", "drop", {"dataTransfer": dropped})
        playwright.expect(page.get_by_role("status")).to_contain_text("not an image")
    assert all(f"//127.0.0.1:{port}/" in url for url in asked)
    assert [error.message for error in errors if "not an image" not in error.message] == []
