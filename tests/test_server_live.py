"""The server as its own process: killed midway, and used from a browser and the command line."""

import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright
from serving import BOTH_DATABASES, PASSWORD, Person, new_database, server_process

import sixdof
from sixdof.server import benchmarks, database

AR = "bop19_average_recall"
PATIENCE_S = 120


def drained(person):
    deadline = time.monotonic() + PATIENCE_S
    while '"queued"' in (own := person.get("/api/submissions")).text:
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return own.json()


@pytest.mark.parametrize("kind", BOTH_DATABASES)
def test_a_kill_among_50_uploads_loses_and_repeats_nothing(kind, cli, pristine, results, tmp_path):
    content, accepted, midway = results.read_bytes(), {}, threading.Event()
    with new_database(kind, tmp_path) as address, httpx2.Client(timeout=PATIENCE_S) as client:
        cli("serve", "add", pristine, "--database", address)

        def upload(k):
            try:
                answer = ada.upload(content, method=f"Method {k}", publish=True)
            except httpx2.TransportError:
                return
            assert answer.is_success, answer.text
            assert accepted.setdefault(k, answer.json()["id"]) == answer.json()["id"]
            if len(accepted) >= 15:
                midway.set()

        with server_process(address, "--submissions-per-day", 50) as (process, url):
            client.base_url = url
            ada = Person(client, "ada")
            with ThreadPoolExecutor(50) as pool:
                uploads = pool.map(upload, range(50))
                assert midway.wait(PATIENCE_S)
                process.kill()
                list(uploads)
        assert len(accepted) < 50

        with server_process(address, "--submissions-per-day", 50) as (_, url):
            client.base_url = url
            assert set(accepted.values()) <= {one["id"] for one in drained(ada)}
            with ThreadPoolExecutor(50) as pool:  # Nobody knows whose arrived, so all send again.
                list(pool.map(upload, range(50)))
            drained(ada)
            board = ada.get("/api/leaderboards/localization", dataset="widgets").json()
    assert board["total"] == 50
    assert sorted(row["submission_id"] for row in board["rows"]) == sorted(accepted.values())
    assert {row["scores"][AR] for row in board["rows"]} == {sixdof.score(results, pristine).ar}


@pytest.fixture(scope="module")
def url(tmp_path_factory, pristine):
    address = tmp_path_factory.mktemp("server") / "server.db"
    with server_process(address, "--upload-mb", 1) as (_, url):
        with database.opened(address) as db:
            benchmarks.register(db, pristine)
        yield url


def test_submit_prints_the_scores_of_eval_or_one_line(url, cli, results, pristine, monkeypatch):
    with httpx2.Client(base_url=url) as client:
        monkeypatch.setenv("SIXDOF_TOKEN", Person(client, "bob").token)
    file = shutil.copy(results, results.with_name("v1.5_widgets-test.csv"))
    command = ["submit", file, "--server", url]
    assert "v1.5 is a new method" in cli(*command).error
    got = cli(*command, "--modality", "rgbd", "--unseen", "--json").json
    expected = cli("eval", file, "--dataset", pristine, "--json").json
    assert got["scores"].items() <= expected.items()
    assert (got["method"]["name"], got["method"]["unseen"], got["published"]) == (
        "v1.5",
        True,
        False,
    )
    assert f"{expected[AR]:.4f}" in (again := cli(*command).out)
    assert f"Private: {got['url']}" in again

    assert "token is wrong" in cli(*command, "--token", "sixdof_x").error
    assert "this server has widgets" in cli(*command, "--dataset", "other").error
    assert "not a sixdof server" in cli("submit", file, "--server", f"{url}/else").error
    assert "No such file" in cli("submit", "absent.csv", "--server", url).error
    file.write_text("1,0,1,1,1 0 0,0 0 1,-1\n")
    assert cli(*command).error == cli("eval", file, "--dataset", pristine).error.replace(
        f"{file.parent}/", ""
    )
    file.write_text(" " * 30 * 10**6)
    assert "over the limit of 1 MB" in cli(*command).error
    taken = ["--port", url.rpartition(":")[2], "--database", file.with_name("other.db")]
    assert "in use" in cli("serve", *taken).error


def test_report_and_submit_need_no_extra(results, pristine, tmp_path):
    code = f"""
import sys
sys.modules |= dict.fromkeys(["fastapi", "starlette", "sqlalchemy", "uvicorn"])
import sixdof.client, sixdof.cli.main
sixdof.make_report({str(results)!r}, {str(pristine)!r}).write("r.html")
sixdof.cli.main.run(["serve"])
"""
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert "needs the extra 'server'" in done.stderr
    assert (tmp_path / "r.html").exists()


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("there is no chromium on the PATH")
    expect.set_options(timeout=1000 * PATIENCE_S)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]


def test_from_sign_up_to_the_leaderboard_in_a_phones_browser(browser, url, cli, results, pristine):
    page, guest = (browser.new_page(viewport={"width": 375, "height": 700}) for _ in range(2))
    page.goto(url)
    page.get_by_role("link", name="Sign up").click()
    page.get_by_label("Name").fill("ada")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Create account").click()

    name = "<i>Ours</i>" + "_long" * 9
    page.get_by_label("Method").fill(name)
    large = {"name": "large.csv", "mimeType": "text/csv", "buffer": b" " * 5 * 10**6}
    page.get_by_label("Results file").set_input_files(large)
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_text("The file is over the limit of 1 MB")).to_be_visible()
    page.get_by_role("link", name="Submit").click()
    page.get_by_label("Method").fill(name)
    page.get_by_label("Input").select_option("RGB-D")
    page.get_by_label("Objects").select_option("Unseen in training")
    page.get_by_label("Results file").set_input_files(results)
    assert fits(page)
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_role("button", name="Publish")).to_be_visible()
    assert fits(page)
    assert guest.goto(page.url).status == 404
    page.get_by_role("button", name="Publish").click()
    expect(page.get_by_role("button", name="Make private")).to_be_visible()

    guest.goto(url)
    guest.get_by_role("link", name="Unseen").click()
    expected = cli("eval", results, "--dataset", pristine, "--json").json
    scores = [f"{expected[AR + part]:.4f}" for part in ("", "_vsd", "_mssd", "_mspd")]
    expect(guest.get_by_role("cell")).to_contain_text(["1", name, *scores, "RGB-D", "ada"])
    assert fits(guest)
    guest.get_by_role("link", name="Seen", exact=True).click()
    expect(guest.get_by_text("No published score fits")).to_be_visible()


def test_the_report_opens_offline_and_gives_its_tables(browser, results, pristine, tmp_path):
    report = sixdof.make_report({"A_long_name" * 5: results}, pristine)
    report.write(tmp_path / "r.html")
    page = browser.new_page(offline=True, viewport={"width": 375, "height": 700})
    page.goto((tmp_path / "r.html").as_uri())
    assert page.evaluate("[...document.images].map(one => one.naturalWidth)") == [320] * 24
    assert fits(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="LaTeX").first.click()
    assert download.value.path().read_text() == report.tables["scores"].as_latex()
