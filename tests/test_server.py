import csv
import gzip
import io
import re
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.runtime.migration import MigrationContext
from fastapi.testclient import TestClient
from serving import BOTH_DATABASES, PASSWORD, Person, new_database
from sqlalchemy import inspect, select, update
from support import editing

import sixdof
from sixdof.server import account_pages, api, benchmarks, database, pages, schema
from sixdof.server.app import create_app
from sixdof.server.settings import Settings
from sixdof.server.worker import FAILURE

AR = "bop19_average_recall"
STORED = Path(__file__).parent / "data/server-0001.sql"
both = pytest.mark.parametrize("address", BOTH_DATABASES, indirect=True)


@pytest.fixture
def address(request, tmp_path):
    with new_database(getattr(request, "param", "sqlite"), tmp_path) as address:
        yield address


@pytest.fixture
def db(address, pristine):
    with database.opened(address) as db:
        benchmarks.register(db, pristine)
        yield db


class Site:
    """The application, with a queue that moves only when told to."""

    def __init__(self, db, **settings):
        self.app = create_app(db, Settings(**settings))

    def person(self, name=None, host="192.0.2.1"):
        return Person(TestClient(self.app, client=(host, 1)), name)

    def work(self):
        while self.app.state.server.worker.score_next():
            pass

    def scored(self, person, content, **fields):
        answer = person.upload(content, **fields)
        assert answer.status_code == 201, answer.text
        self.work()
        return person.get(f"/api/submissions/{answer.json()['id']}").json()


@pytest.fixture
def site(db):
    return Site(db)


@pytest.fixture
def ada(site):
    return site.person("ada")


@pytest.fixture
def file_of(tmp_path):
    def content(rows):
        sixdof.write_results(tmp_path / "rows.csv", rows)
        return (tmp_path / "rows.csv").read_bytes()

    return content


def routes():
    routers = [api.router, api.uploads, pages.router, pages.forms, pages.uploads]
    routers += [account_pages.router, account_pages.forms]
    return [(verb, r.path) for router in routers for r in router.routes for verb in r.methods]


def everything_in(db):
    with db() as session:
        tables = schema.Base.metadata.tables
        return {name: session.execute(select(table)).all() for name, table in tables.items()}


@both
def test_the_migrations_make_the_tables_that_the_code_expects(db, address):
    with database.opened(address) as again, again() as session:
        command.check(database.migrations(session.connection()))
        assert MigrationContext.configure(session.connection()).get_current_revision()
        assert "submissions" in inspect(session.connection()).get_table_names()
    assert everything_in(db)["users"] == [], "there is no default account"


def test_a_database_of_the_first_release_still_works(address):
    with closing(sqlite3.connect(address)) as connection:
        connection.executescript(STORED.read_text())
    with database.opened(address) as db:
        visitor = Site(db).person()
        (row,) = visitor.get("/api/leaderboards/localization").json()["rows"]
        assert (row["method"], row["user"], row["scores"]["mean"]) == ("Mine", "ada", 0.0625)
        assert visitor.form("/login", username="ada", password=PASSWORD).status_code == 303


def test_unusable_databases_and_data_sets_are_one_line(cli, address, dataset, tmp_path):
    def serve(*words, database=address):
        return cli("serve", *words, "--database", database)

    assert "no such database" in serve("list").error
    assert serve("add", dataset, "--json").json == {"dataset": "widgets", "task": "localization"}
    assert "registered" in serve("add", dataset).error
    assert "expected one of" in serve("add", dataset, "--task", "nocs").error
    assert "--name" in serve("add", dataset, "--name", "a/b").error
    next(dataset.glob("test/*/depth/*")).write_bytes(b"damaged")
    assert "damaged" in serve("add", dataset, "--name", "other").error
    assert len(cli("serve", "--database", address, "--json", "list").json["benchmarks"]) == 1
    assert "--port is for running" in cli("serve", "--port", 1, "list").error

    (tmp_path / "notes.txt").write_text("This is no database. " * 100)
    assert "not a database" in serve("list", database=tmp_path / "notes.txt").error
    assert "postgresql://" in serve("list", database="mysql://u:secret@/d").error
    assert "secret" not in serve("list", database=f"postgresql://u:secret@/d?host={tmp_path}").error
    with closing(sqlite3.connect(address)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    assert "newer sixdof" in serve("list").error


@both
def test_every_task_scores_as_eval_does(site, db, ada, cli, pristine, results, tmp_path):
    shapes = tmp_path / "d.json.gz"
    sixdof.write_coco_results(shapes, sixdof.truth_as_detections(pristine)[3:])
    for task in ("localization", "detection", "bbox", "segm"):
        benchmarks.register(db, pristine, task, name="open", public_truth=True)
        file = shapes if task in ("bbox", "segm") else results
        got = site.scored(ada, file.read_bytes(), task=task, dataset="open", publish=True)
        expected = cli("eval", file, "--dataset", pristine, "--task", task, "--json").json
        assert len(got["scores"]) == 4
        assert got["scores"].items() <= expected.items()
        assert got["details"]["per_object"] == expected["per_object"]
        (row,) = ada.get(f"/api/leaderboards/{task}", dataset="open").json()["rows"]
        assert row["scores"] == got["scores"]
        assert "Object 5" in ada.get(f"/submissions/{got['id']}").text
    assert "name the data set and the task" in ada.upload(b"x").json()["detail"]


@both
def test_no_route_lets_another_read_or_change_a_private_submission(
    site, db, ada, results, truth, file_of
):
    secret = site.scored(ada, results.read_bytes(), filename="hush.csv", method="Hush")
    waiting = ada.upload(file_of(truth), filename="hush.csv", method="Hush", publish=True).json()
    token_id = re.search(r"/account/tokens/(\w+)/revoke", ada.get("/account").text)[1]
    ids = [secret["id"], waiting["id"], secret["method"]["id"], token_id]
    telltales = ["Hush", "hush.csv", f"{secret['scores'][AR]:.4f}"[:-1], *ids]
    strangers, before = [site.person("bob"), site.person()], everything_in(db)
    change = {"published": True, "modality": "rgb", "unseen": True, "description": "Bob's"}

    def ask(person, verb, path, id):
        path = path.format(id=id, task="localization", ending="csv")
        if verb == "GET":
            return person.get(path, **({"dataset": "widgets"} if "leaderboards" in path else {}))
        if path.startswith("/api/"):
            return person.call(verb, path, json=change)
        return person.form(path, **change)

    tried = [route for route in routes() if route[0] == "GET" or "{id}" in route[1]]
    assert len(tried) >= 24
    for person in strangers:
        for verb, path in tried:
            absent = ask(person, verb, path, "0" * 16)
            assert not [word for word in telltales if word in absent.text], path
            for id in ids if "{id}" in path else ():
                answer = ask(person, verb, path, id)
                assert (answer.status_code, answer.text) == (absent.status_code, absent.text), path
    assert everything_in(db) == before
    # The same requests do work for the owner.
    for verb, path in sorted(tried, key=lambda route: route[0] == "DELETE" or "delete" in route[1]):
        id = ids[
            2 if "methods" in path else 3 if "tokens" in path else 1 if verb == "DELETE" else 0
        ]
        if "tokens" not in path:
            assert ask(ada, verb, path, id).status_code < 400, path
    assert ada.get("/api/submissions").json() == []
    assert everything_in(db)["uploads"] == []


def test_publishing_shares_one_submissions_scores_and_nothing_else(
    site, ada, results, truth, file_of
):
    shown = site.scored(ada, results.read_bytes(), filename="hush.csv", publish=True)
    kept, bob = site.scored(ada, file_of(truth)), site.person("bob")
    path, method = f"/submissions/{shown['id']}", f"/methods/{shown['method']['id']}"
    assert bob.get(f"/api{path}").json() == shown | {"filename": None}
    assert "hush" not in bob.get(path).text
    assert kept["id"] not in bob.get(method).text + bob.get(f"/api{method}").text
    (overall,) = bob.get("/api/leaderboards/localization").json()["rows"]
    assert overall["scores"]["mean"] == shown["scores"][AR] < kept["scores"][AR]
    refused = [
        bob.get(f"{path}/file"),
        bob.call("PATCH", f"/api{path}", json={"published": False}),
        bob.call("DELETE", f"/api{path}"),
        bob.form(method, modality="rgb", unseen=True),
    ]
    assert [answer.status_code for answer in refused] == [404] * 4
    assert site.scored(bob, results.read_bytes())["id"] != shown["id"]
    assert ada.get(f"{path}/file").content == results.read_bytes()
    ada.form(f"{path}/publish", published=False)
    assert bob.get(path).status_code == 404


def test_hidden_ground_truth_shows_in_nothing_but_the_totals(site, db, ada, truth, file_of):
    one = site.scored(ada, file_of(truth[:1]))
    assert one["details"] is None
    assert one["scores"] == dict.fromkeys(one["scores"], 1 / 16)
    assert "Object" not in ada.get(f"/submissions/{one['id']}").text.partition("<main")[2]
    assert everything_in(db)["submissions"][0].details == {}

    # The scorer's refusal of other units would tell that this instance is there.
    pose = sixdof.Pose(truth[0].pose.R, 1000 * truth[0].pose.t)
    far = site.scored(ada, file_of([truth[0]._replace(pose=pose)]))
    assert (far["state"], far["error"], far["scores"][AR]) == ("scored", None, 0)
    assert ada.get("/api/benchmarks").json() == [
        {"task": "localization", "dataset": "widgets", "public_truth": False}
    ]


def test_bad_files_are_refused_at_once_and_cost_no_submission(
    db, pristine, results, truth, file_of
):
    benchmarks.register(db, pristine, "segm")
    site, good = Site(db, submissions_per_day=1, upload_mb=1, rows=20), results.read_bytes()
    ada = site.person("ada")
    in_metres = [row._replace(pose=sixdof.Pose(row.pose.R, row.pose.t / 1000)) for row in truth]
    shape = b'[{"scene_id": 1, "image_id": 0, "category_id": 1, "score": 1, %b}]'
    for task, content, message in [
        (
            "localization",
            good + b"1,0,1,1,1 0 0,0 0 1,-1\n",
            " line 18: R has 3 numbers, expected 9",
        ),
        ("localization", b"", ": the file is empty"),
        ("localization", b"\xff\xfe\0", ": this is not UTF-8"),
        ("localization", b"," * 10**5, ": a line has over 50,000 characters"),
        ("localization", b"\n" * 10**5, ": more than the limit of 20 estimates"),
        ("localization", b"[]", ": this looks like JSON"),
        ("localization", file_of([]), ": there are no estimates"),
        ("localization", file_of(truth * 2), ": more than the limit of 20 estimates"),
        ("localization", file_of(in_metres), ": t is about 0."),
        ("localization", file_of([truth[0], truth[1]._replace(time=9)]), " line 3: time is 9"),
        ("localization", gzip.compress(good)[:-20], ": the gzip data is damaged"),
        ("localization", gzip.compress(b" " * 10**7), ": the file unpacks to over 1,000,000"),
        ("localization", b" " * (10**6 + 1), ": the file is over the limit of 1 MB"),
        ("segm", good, ": this is not JSON"),
        ("segm", b'[{"image_id"' * 21, ": more than the limit of 20 estimates"),
        ("segm", shape % b'"bbox": [1, 1, 2, 2]', ": no entry has a segmentation"),
        (
            "segm",
            shape % b'"segmentation": {"counts": [5], "size": [2, 2]}',
            " entry 0: the mask's",
        ),
    ]:
        assert ada.upload(content, task=task).json()["detail"].startswith(f"mine.csv{message}")
    assert ada.upload(b" " * 2 * 10**6).status_code == 413
    part = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n'
    kind, chunks = (
        {"Content-Type": "multipart/form-data; boundary=x", "Authorization": f"Bearer {ada.token}"},
        iter([part, b" " * 2 * 10**6]),
    )
    assert ada.client.post("/api/submissions", content=chunks, headers=kind).status_code == 413
    assert ada.form("/login", username="a" * 10**5).status_code == 413
    page = ada.form(
        "/submit", {"file": ("<b>.csv", b"")}, benchmark="localization/widgets", method="M"
    )
    assert "&lt;b&gt;.csv: the file is empty" in page.text
    assert "is a new method" in ada.upload(good, task="localization", modality=None).text
    saved_by_excel = b"\xef\xbb\xbf" + good.replace(b",", b";").replace(b"\n", b"\r\n")
    got = site.scored(ada, saved_by_excel, task="localization")
    assert got["scores"][AR] == sixdof.score(results, pristine).ar


@both
def test_the_daily_limit_holds_for_uploads_at_once_and_after_deleting(
    db, truth, file_of, monkeypatch
):
    site = Site(db, submissions_per_day=3)
    ada, files = site.person("ada"), [file_of(truth[k:]) for k in range(10)]
    with ThreadPoolExecutor(10) as pool:
        answers = list(pool.map(ada.upload, files))
    assert sorted(answer.status_code for answer in answers) == [201] * 3 + [429] * 7
    k = next(k for k, answer in enumerate(answers) if answer.is_success)
    again = ada.upload(files[k], modality=None, unseen=None)
    assert (again.status_code, again.json()["id"]) == (200, answers[k].json()["id"])
    assert ada.upload(files[k], modality="rgb").status_code == 409
    assert ada.call("DELETE", f"/api/submissions/{again.json()['id']}").status_code == 204
    refused = ada.upload(files[k])
    assert "limit of 3 submissions a day" in refused.text
    assert int(refused.headers["Retry-After"]) == pytest.approx(86400, abs=300)
    assert site.person("bob").upload(files[0]).status_code == 201
    assert "limit of 0" in Site(db, submissions_per_day=0).person("eve").upload(files[0]).text
    tomorrow = time.time() + 86401
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert ada.upload(files[k]).status_code == 201


def test_log_ins_and_sign_ups_are_limited(db):
    site = Site(db, signups_per_day=3, invitation="welcome")
    guest, account = site.person(), {"username": "ada", "password": PASSWORD}
    assert "at least 10" in guest.form("/signup", username="ada", password="short").text.lower()
    invited = [("ada", ""), ("ada", "welcome"), ("ADA", "welcome"), ("bob", "welcome")]
    answers = [
        guest.form("/signup", username=n, password=PASSWORD, invitation=i) for n, i in invited
    ]
    assert [answer.status_code for answer in answers] == [403, 303, 409, 429]
    assert [guest.form("/login", **account).status_code for _ in range(6)] == [303] * 6
    wrong = [guest.form("/login", username="Ada", password="wrong") for _ in range(6)]
    assert [answer.status_code for answer in wrong] == [403] * 5 + [429]
    assert guest.form("/login", **account).status_code == 429
    assert site.person(host="192.0.2.2").form("/login", **account).status_code == 303


def test_every_form_needs_its_own_browsers_token(site, db, ada, results):
    id, bobs = site.scored(ada, results.read_bytes())["id"], site.person("bob").csrf()
    forms = [path for verb, path in routes() if verb == "POST" and not path.startswith("/api/")]
    before = everything_in(db)
    assert len(forms) == 10
    for path in (path.format(id=id) for path in forms):
        for csrf in ("", bobs):
            assert "out of date" in ada.form(path, csrf=csrf, published=True).text, path
        foreign = {"Sec-Fetch-Site": "same-site"}
        assert ada.client.post(path, data={"csrf": ada.csrf()}, headers=foreign).status_code == 403
    assert ada.client.delete(f"/api/submissions/{id}").status_code == 401, "a cookie is no token"
    assert everything_in(db) == before


def test_secrets_are_stored_hashed_and_can_be_withdrawn(site, db, ada, cli, address, monkeypatch):
    cookie, stored = ada.client.cookies["sixdof_session"], everything_in(db)
    dump = str([tuple(row) for rows in stored.values() for row in rows])
    assert not [secret for secret in (PASSWORD, ada.token, cookie) if secret in dump]
    assert stored["users"][0].password_hash.startswith("$argon2id$")
    assert Path(address).stat().st_mode & 0o077 == 0
    assert "httponly" in site.person().get("/login").headers["Set-Cookie"].lower()

    assert ada.form("/account/password", current="wrong", password="x" * 10).status_code == 403
    ada.form(re.search(r"/account/tokens/\w+/revoke", ada.get("/account").text)[0])
    assert ada.get("/api/submissions").status_code == 401
    ada.form("/logout")
    assert ada.get("/account").headers["Location"] == "/login"

    other = site.person()
    for person in (ada, other):
        person.form("/login", username="ada", password=PASSWORD)
    ada.form("/account/password", current=PASSWORD, password="x" * 10)
    assert [person.get("/account").status_code for person in (ada, other)] == [200, 303]
    new = cli("serve", "reset-password", "ada", "--database", address, "--json").json["password"]
    assert ada.get("/account").status_code == 303
    assert ada.form("/login", username="ada", password=new).status_code == 303
    later = time.time() + 15 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    headers = {"Cookie": f"sixdof_session={ada.client.cookies['sixdof_session']}"}
    assert site.person().client.get("/account", headers=headers).url.path == "/login"


@both
def test_leaderboards_rank_filter_sort_and_average(db, pristine, truth, file_of, monkeypatch):
    benchmarks.register(db, pristine, name="second")
    site = Site(db, submissions_per_day=9)
    ada = site.person("ada")
    traits = {"b": ("rgb", True), "A": ("rgbd", False), "c": ("rgbd", True)}
    for method, dataset, found, publish in [
        ("b", "widgets", 8, True),
        ("b", "widgets", 12, True),
        ("b", "second", 4, True),
        ("A", "widgets", 12, True),
        ("A", "second", 16, True),
        ("c", "widgets", 16, True),
        ("c", "second", 16, False),
    ]:
        content = file_of(
            [row._replace(time=found if method != "A" else -1) for row in truth[:found]]
        )
        fields = dict(zip(("modality", "unseen"), traits[method], strict=True))
        site.scored(ada, content, method=method, dataset=dataset, publish=publish, **fields)

    def board(**query):
        rows = site.person().get("/api/leaderboards/localization", **query).json()["rows"]
        return [
            (row["rank"], row["method"], 16 * next(iter(row["scores"].values()))) for row in rows
        ]

    assert board() == [(1, "A", 14), (2, "b", 8)]
    assert board(sort="dataset:second", order="asc") == [(2, "b", 8), (1, "A", 14)]
    assert board(objects="unseen") == [(1, "b", 8)]
    whole = [(1, "c", 16), (2, "b", 12), (2, "A", 12), (4, "b", 8)]
    assert board(dataset="widgets") == board(dataset="widgets", sort=f"{AR}_vsd") == whole
    assert board(dataset="widgets", modality="rgbd", objects="seen") == [(1, "A", 12)]
    assert [row[1] for row in board(dataset="widgets", sort="method")] == ["A", "b", "b", "c"]
    assert [row[1] for row in board(dataset="widgets", sort="time")] == ["b", "b", "c", "A"]
    assert [row[1] for row in board(dataset="widgets", sort="date")] == ["c", "A", "b", "b"]
    monkeypatch.setattr("sixdof.server.leaderboard.PAGE_ROWS", 3)
    assert board(dataset="widgets", page=2) == whole[3:]
    assert ada.get("/leaderboards/localization/export.csv", dataset="widgets").text.count("\n") == 5
    for query in ({"sort": "digest"}, {"page": 9}, {"dataset": "\0"}, {"modality": "x"}):
        assert ada.get("/leaderboards/localization", **query).is_client_error
    for link in set(re.findall(r'href="(/lead[^"]+)', ada.get("/leaderboards/localization").text)):
        assert ada.get(link.replace("&amp;", "&")).status_code == 200


@both
def test_names_stay_text_in_pages_and_exports(site, ada, results):
    name = "=1+1<script>{{7*7}}'\"; --"
    got = site.scored(ada, results.read_bytes(), filename="<script>", method=name, publish=True)
    method = f"/methods/{got['method']['id']}"
    ada.form(method, modality="rgb", unseen=True, description="</textarea><script>")
    ada.form("/account/tokens", label="<script>")
    for path in (
        "/leaderboards/localization",
        f"/submissions/{got['id']}",
        method,
        "/account",
        "/submit",
    ):
        assert "<script" not in (page := ada.get(path).text)
        assert "=1+1&lt;script&gt;{{7*7}}" in page
    exported = ada.get("/leaderboards/localization/export.csv", dataset="widgets").text
    assert list(csv.reader(io.StringIO(exported)))[1][1] == "'=1+1<script>{{7*7}}'\";' --"
    for bad in ("a\0b", "a\u202eb", " ", "x" * 61):
        assert ada.upload(results.read_bytes(), method=bad).status_code == 422
    assert ada.form("/login", username="a\0", password="\0").status_code == 403


def test_failures_can_be_scored_again_and_do_not_block_the_queue(
    db, dataset, results, cli, address
):
    benchmarks.register(db, dataset, name="moved")
    site = Site(db)
    ada = site.person("ada")
    ids = [
        ada.upload(results.read_bytes(), dataset=d, method=m).json()["id"]
        for d, m in [("widgets", "fatal"), ("moved", "unlucky"), ("widgets", "fine")]
    ]
    with db.begin() as session:
        session.execute(update(schema.Submission).filter_by(id=ids[0]).values(tries=5))
    away = dataset.rename(dataset.with_name("away"))

    def states():
        site.work()
        return [ada.get(f"/api/submissions/{id}").json().get("state") for id in ids]

    assert states() == ["failed", "queued", "scored"]
    assert ada.get(f"/api/submissions/{ids[0]}").json()["error"] == FAILURE
    assert dataset.name in cli("serve", "rescore", "--database", address).error
    assert states() == ["failed", "queued", "scored"]
    away.rename(dataset)
    assert cli("serve", "rescore", "--failed", "--database", address, "--json").json == {
        "queued": 1
    }
    assert states() == ["scored"] * 3


@both
def test_a_running_server_follows_the_organisers_changes(site, ada, dataset, results, cli, address):
    def serve(*words):
        return cli("serve", *words, "--database", address)

    serve("add", dataset, "--replace", "--public-truth")
    before = site.scored(ada, results.read_bytes())
    assert list(before["details"]["per_scene"]) == ["1", "7"]
    with editing(dataset / "test_targets_bop19.json") as targets:
        del targets[3:]
    assert "public truth from True to False" in serve("add", dataset, "--replace").err
    path = f"/api/submissions/{before['id']}"
    assert ada.get(path).json() == before | {"details": None}
    assert serve("rescore").out == "Queued 1 submission\n"
    site.work()
    assert ada.get(path).json()["scores"][AR] == sixdof.score(results, dataset).ar
    assert ada.get(path).json()["scores"] != before["scores"]
    assert "has submissions" in serve("remove", "widgets").error
    serve("delete", before["id"])
    assert serve("remove", "widgets").status == 0
    assert "No benchmark yet" in ada.get("/").text


def test_a_strangers_upload_is_not_read_and_a_files_name_stays_true(site, ada, results):
    def unread():
        raise AssertionError
        yield

    stranger = site.person().client
    assert stranger.post("/api/submissions", content=unread()).status_code == 401
    assert stranger.post("/submit", content=unread(), follow_redirects=False).status_code == 303

    def send(name):
        return ada.client.post(
            "/api/submissions",
            data={"method": "m", "modality": "rgb", "unseen": False},
            files={"file": (name, gzip.compress(results.read_bytes()))},
            headers={"Authorization": f"Bearer {ada.token}"},
        ).json()

    assert "named for the split val" in send("m_widgets-val.csv.gz")["detail"]
    back = ada.get(f"/api/submissions/{send('m_widgets-test.csv.gz')['id']}/file")
    assert back.content == results.read_bytes()
    assert back.headers["Content-Disposition"].endswith(".csv")


def test_the_openapi_description_has_every_route_of_the_api(site):
    paths = site.person().get("/openapi.json").json()["paths"]
    described = {(verb.upper(), path) for path, verbs in paths.items() for verb in verbs}
    assert described == {route for route in routes() if route[1].startswith("/api/")}
