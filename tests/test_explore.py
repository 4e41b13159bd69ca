"""gvae explore, served on loopback and used in headless Chromium."""

import json
import re
import shutil
import tarfile
import threading
from base64 import b64decode
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from gvae_cli import api
from gvae_cli.api.datasets import data_for
from helpers import bars, block, free_port, kind_of_block, save

pytest.importorskip("fastapi")
playwright = pytest.importorskip("playwright.sync_api")

from gvae_cli.explorer import description, held_out, ports, routes, starts  # noqa: E402
from served import fail, serving  # noqa: E402

expect = playwright.expect
MARKUP = "<img src=x>"


@pytest.fixture(scope="module")
def port(guided):
    with serving(guided) as port:
        yield port


@pytest.fixture(scope="module")
def untrained(tmp_path_factory, user_folders):
    """Its dials fail their audit: a continuous `width` from 2 to 10, and two with awkward names."""
    folder, made = tmp_path_factory.mktemp("untrained"), bars(400)
    noise = np.random.default_rng(1)
    labels = {"width": noise.permutation(np.linspace(2, 10, 5).repeat(80) + 1e-4 * noise.random(400))}
    labels |= {MARKUP: noise.choice(["<b>a/b</b>", "c"], 400), "z1": made["tall"]}
    np.savez(folder / "bars.npz", x=made["x"], **labels)
    settings = {"guide": "supervised", "latent_dim": 100, "steps": 2, "batch_size": 8, "device": "cpu"}
    return api.train(folder / "bars.npz", out=folder / "run", options={"backbone.hidden": 16}, **settings)


@pytest.fixture(scope="module")
def untrained_port(untrained):
    with serving(untrained) as port:
        yield port


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=15_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium).new_context()


@pytest.fixture
def page(browser):
    """No test may raise an error in it, or make it ask anything of another host."""
    page, asked, errors = browser.new_page(), [], []
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", errors.append)
    yield page
    page.close()
    assert not errors and all("//127.0.0.1:" in url for url in asked)


@pytest.fixture
def old_runs():
    with tarfile.open(Path(__file__).with_name("formats") / "format-1.tar.xz") as archive:
        archive.extractall(filter="data")


def visit(page, port):
    page.goto(f"http://127.0.0.1:{port}/")
    expect(page.get_by_role("status")).to_contain_text("random draw")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def thumbnails(page, strip="Held out from training"):
    return page.get_by_role("group", name=strip).locator(".thumbnail")


def open_file(page, path):
    page.set_input_files("#file", path)
    expect(page.get_by_role("status")).to_contain_text(Path(path).name)


def kind_in(image):
    return kind_of_block(np.array(image.convert("L"))[None, None] / 255)[0]


def shown(page, which="picture"):
    expect(page.locator("#pictures")).to_have_attribute("aria-busy", "false")
    return Image.open(BytesIO(b64decode(page.locator(f"#{which}").get_attribute("src").partition(",")[2])))


def downloaded(page):
    with page.expect_download() as download:
        button(page, "Download").press("Enter")
    return download.value.suggested_filename, download.value.path()


def drop(page, path):
    """As from a file manager, which a script's own event can't be for a folder."""
    session, data = page.context.new_cdp_session(page), {"items": [], "files": [str(path)], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 100, "y": 100, "data": data})


def test_the_original_stands_beside_the_edit(page, port, blocks):
    visit(page, port)
    open_file(page, blocks / "tall/tall0.png")
    button(page, "wide").press("Enter")
    assert (kind_in(shown(page, "original")), kind_in(shown(page))) == ("tall", "wide")
    expect(page.get_by_alt_text("The original")).to_be_in_viewport(ratio=1)
    button(page, "Reset").press("Enter")
    assert kind_in(shown(page)) == "tall"
    page.get_by_label("z3 wide").press("End")
    assert kind_in(shown(page)) == "wide"
    expect(button(page, "wide")).to_have_attribute("aria-pressed", "true")


def test_random_keeps_an_opened_image_and_its_dials(page, port, blocks, monkeypatch):
    monkeypatch.setattr(routes, "MOST_STARTS", 1)
    visit(page, port)
    drop(page, path := shutil.copy(blocks / "tall/tall0.png", Path.cwd()))
    expect(page.get_by_role("status")).to_contain_text("tall0.png")
    Path(path).unlink()
    button(page, "wide").click()
    button(page, "Random").click()
    expect(page.get_by_role("status")).to_contain_text("random draw")
    thumbnails(page, "Opened").click()
    expect(page.get_by_role("status")).to_contain_text("tall0.png")
    assert (kind_in(shown(page, "original")), kind_in(shown(page))) == ("tall", "wide")


def test_the_download_is_the_file_that_edit_writes(page, port, guided, gvae):
    path = save(Image.fromarray(block(10, 3, 3, 6)).resize((1000, 1000)).convert("RGB"), Path("große Zelle.jpg"))
    gvae("edit", guided.path, path, "--set", "class=wide", "--set", "z7=-2.5", "--device", "cpu")
    visit(page, port)
    open_file(page, path)
    button(page, "wide").click()
    page.get_by_label("z7").press("Home")
    _, file = downloaded(page)
    assert file.read_bytes() == ("edited" / path).read_bytes() != path.read_bytes()
    assert ((image := Image.open(file)).size, image.mode, image.format) == ((1000, 1000), "RGB", "JPEG")


def test_the_download_is_named_after_the_file_and_the_dials(page, port, blocks):
    visit(page, port)
    name, file = downloaded(page)
    assert (name, Image.open(file).size) == ("random-0_unedited.png", (512, 512))
    open_file(page, shutil.copy(blocks / "tall/tall0.png", "é 1.PNG"))
    button(page, "wide").click()
    assert downloaded(page)[0] == "é 1_class=wide.PNG"
    button(page, "square").click()
    page.get_by_label("z7").press("End")
    assert downloaded(page)[0] == "é 1_class=square_z7=2.5.PNG"


def test_it_says_what_each_dial_is(page, port, untrained_port):
    visit(page, port)
    expect(page.get_by_text("A dial is a property")).to_be_visible()
    expect(page.get_by_text("One of 3 classes, learned from the labels: square, tall, wide.")).to_be_visible()
    visit(page, untrained_port)
    expect(page.get_by_role("group", name="width")).to_contain_text("training range is 2 to 10")
    expect(page.get_by_role("slider")).to_have_count(3)
    page.get_by_text("97 sliders").click()
    expect(page.get_by_role("slider")).to_have_count(100)


def test_it_says_which_dials_failed_their_audit(page, untrained, untrained_port):
    verdict = json.loads(untrained.path.with_name("heldout.json").read_text())["audit"]["dials"]["width"]["verdict"]
    visit(page, untrained_port)
    card = page.get_by_role("group", name="width")
    expect(card.get_by_text("Audit: failed")).to_be_visible()
    expect(card.get_by_text(verdict["reasons"][0])).to_be_visible()
    expect(card).to_contain_text(verdict["advice"])


def test_a_value_out_of_range_is_flagged(page, untrained_port):
    visit(page, untrained_port)
    field, warning = page.get_by_role("spinbutton", name="width"), page.locator(".warning")
    field.clear()
    field.press_sequentially("12.05")
    expect(warning).to_have_text("12.05 is outside the training range, 2 to 10.")
    assert downloaded(page)[0] == "random-0_width=12.05.png"
    field.fill("9000")
    expect(page.get_by_role("alert")).to_contain_text("far outside")
    page.get_by_role("slider", name="width").press("Home")
    expect(field).to_have_value("2")
    expect(warning).to_be_hidden()
    expect(page.get_by_role("alert")).to_be_hidden()


def test_names_stay_text(page, untrained, untrained_port):
    visit(page, untrained_port)
    open_file(page, save(block(6, 6, 5, 5), Path(f"{MARKUP}.png")))
    page.get_by_role("group", name=MARKUP).get_by_role("button", name="<b>a/b</b>").click()
    assert downloaded(page)[0] == "-img src=x-_-img src=x-=-b-a-b--b-.png"
    expect(page.locator("b, img[src=x]")).to_have_count(0)
    assert untrained.trained.slots(description.key_of(untrained.trained, 0)) == (0,) != untrained.trained.slots("z1")


def test_the_sliders_have_room_at_every_width(page, port, untrained_port):
    narrowest = "Math.min(...[...document.querySelectorAll('[type=range]')].map(each => each.offsetWidth || 999))"
    for each in (port, untrained_port):
        visit(page, each)
        expect(thumbnails(page).first).to_be_visible()
        for width in (375, 721, 760, 800, 860, 900, 1280):
            page.set_viewport_size({"width": width, "height": 700})
            assert page.evaluate(narrowest) >= 150 and page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("width", [375, 760])
def test_focus_never_hides_behind_the_pictures(page, port, width):
    in_sight = """() => {
        const focused = document.activeElement, { x, y, width, height } = focused.getBoundingClientRect();
        return [2, height - 2].every(down => document.elementFromPoint(x + width / 2, y + down) === focused);
    }"""
    page.set_viewport_size({"width": width, "height": 560})
    visit(page, port)
    expect(thumbnails(page).first).to_be_visible()
    page.get_by_role("slider").last.focus()
    expect(page.get_by_alt_text("The edit")).to_be_in_viewport(ratio=1)
    for _ in range(15):
        page.keyboard.press("Shift+Tab")
        assert page.evaluate(in_sight)


def test_an_error_goes_with_its_cause(page, port):
    visit(page, port)
    Path("notes.png").write_text("no image")
    page.set_input_files("#file", "notes.png")
    expect(page.get_by_role("alert")).to_contain_text("notes.png is not an image")
    page.get_by_label("z7").press("End")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_nothing_is_stale_after_an_outage(page, guided, blocks):
    with serving(guided) as port:
        visit(page, port)
        open_file(page, blocks / "tall/tall0.png")
    button(page, "wide").click()
    expect(page.get_by_role("alert")).to_contain_text("not answering")
    expect(page.get_by_text("Out of date")).to_be_visible()
    expect(button(page, "Download")).to_be_disabled()
    with serving(api.load(guided.path, "cpu"), port):
        expect(page.get_by_role("alert")).to_be_hidden()
        assert kind_in(shown(page)) == kind_in(Image.open(downloaded(page)[1])) == "wide"


def test_a_failure_to_describe_the_model_is_shown(page, port):
    page.route("**/model", lambda route: route.fulfill(status=500, body="Internal Server Error"), times=1)
    page.goto(f"http://127.0.0.1:{port}/")
    expect(page.get_by_role("alert")).to_contain_text("failed, with error 500")
    button(page, "Try again").click()
    expect(page.get_by_role("slider")).to_have_count(10)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_failure_in_the_server_is_shown(page, port, monkeypatch):
    visit(page, port)
    with monkeypatch.context() as patch:
        patch.setattr(starts, "counterfactual", fail)
        button(page, "wide").click()
        expect(page.get_by_role("alert")).to_contain_text("failed, with error 500")
    button(page, "Try again").click()
    expect(page.get_by_role("alert")).to_be_hidden()
    assert kind_in(shown(page)) == "wide"


def test_a_dropped_folder_is_called_one(page, port, blocks):
    visit(page, port)
    drop(page, blocks / "tall")
    expect(page.get_by_role("alert")).to_contain_text("tall is a folder")


def test_a_file_over_the_limit_is_called_one(page, port):
    visit(page, port)
    with Path("huge.png").open("wb") as file:
        file.truncate(routes.MAX_UPLOAD + 1)
    drop(page, Path("huge.png").resolve())
    expect(page.get_by_role("alert")).to_contain_text("huge.png is over the limit of 32 MB")


def test_another_model_on_the_port_is_noticed(page, guided):
    """It differs in one weight alone."""
    twin = bytearray(guided.path.read_bytes())
    twin[-4] ^= 1
    Path("twin.safetensors").write_bytes(twin)
    with serving(guided) as port:
        visit(page, port)
    with serving(api.load("twin.safetensors", "cpu"), port):
        button(page, "wide").click()
        expect(page.get_by_role("alert")).to_contain_text("another model: twin.safetensors")
        expect(button(page, "Download")).to_be_disabled()
        button(page, "Reload").click()
        expect(page.get_by_text("No dial has a verdict, as no heldout.json beside it")).to_be_visible()
        expect(page.locator("#held-out p")).to_have_text(re.compile("does not say where its data is.$"))


def test_the_address_outlives_a_restart(page, guided, monkeypatch):
    monkeypatch.setattr(ports, "USUAL_PORT", usual := free_port())
    for _ in range(2):
        with serving(guided, None):
            visit(page, usual)


def test_the_strip_holds_only_held_out_images(page, port, guided, blocks):
    data = data_for(guided.trained)
    visit(page, port)
    expect(thumbnails(page)).to_have_count(12)
    button(page, "More").click()
    expect(thumbnails(page)).to_have_count(24)
    names = set(thumbnails(page).evaluate_all("all => all.map(each => each.title)"))
    assert len(names) == 24 and names <= set(data.ids_of(data.splits["test"]))
    button(page, name := min(names)).click()
    expect(page.get_by_role("status")).to_contain_text(name)
    saved, file = downloaded(page)
    assert (saved, file.read_bytes()) == (f"{Path(name).stem}_unedited.png", (blocks / name).read_bytes())


def test_the_page_does_not_wait_for_the_data(page, guided, monkeypatch):
    ready = threading.Event()
    monkeypatch.setattr(held_out, "data_for", lambda trained: ready.wait(30) and data_for(trained))
    with serving(guided) as port:
        visit(page, port)
        button(page, "wide").click()
        assert kind_in(shown(page)) == "wide"
        expect(page.get_by_text("Reading the data")).to_be_visible()
        ready.set()
        expect(thumbnails(page)).to_have_count(12)


def test_an_old_run_of_vectors_has_charts_and_no_verdicts(page, old_runs):
    config, own = Path("runs/vectors/config.toml"), Path("vectors.npz").resolve()
    config.write_text(re.sub('source = ".*"', f'source = "{own.as_posix()}"', config.read_text()))
    own.rename("elsewhere.npz")
    with serving(api.load("runs/vectors", "cpu")) as port:
        visit(page, port)
        expect(page.get_by_text("holds this model's audit")).to_be_visible()
        expect(page.locator("#held-out p")).to_have_text(re.compile("No held-out examples.*vectors.npz does not exist"))
        Path("elsewhere.npz").rename("vectors.npz")
        visit(page, port)
        thumbnails(page).first.click()
        expect(page.get_by_role("status")).to_contain_text("Starting from vectors-")
        page.get_by_role("slider").first.press("End")
        assert shown(page).tobytes() != shown(page, "original").tobytes()
        expect(page.locator("#picture")).to_have_css("image-rendering", "auto")
        expect(button(page, "Open…")).to_be_hidden()
