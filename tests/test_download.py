"""Against a stand-in for the hub, on loopback."""

import hashlib
import io
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import contents


def zipped(files):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        if self.path.startswith(f"/api/datasets/{hub.repository}?"):
            siblings = [
                {
                    "rfilename": name,
                    "size": len(data),
                    "lfs": {
                        "sha256": hashlib.sha256(data).hexdigest(),
                        "size": len(data),
                        "pointerSize": 1,
                    },
                }
                for name, data in hub.files.items()
            ]
            info = {"id": hub.repository, "sha": "abc", "cardData": {"license": "cc-by-4.0"}}
            return self.answer(200, json.dumps(info | {"siblings": siblings}).encode())
        name = self.path.removeprefix(f"/datasets/{hub.repository}/resolve/abc/")
        if name not in hub.files:
            return self.answer(404, b"{}")
        start = int(self.headers["Range"][6:-1]) if hub.ranges else 0
        hub.asked.append((name, start))
        data = hub.corrupt(hub.files[name])[start:]
        return self.answer(206 if hub.ranges else 200, data, hub.cut.pop(name, None))

    def answer(self, status, data, cut=None):
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data[:cut])

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(pristine, cli, tmp_path):
    files = contents(pristine)
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.repository, server.ranges, server.corrupt, server.cut, server.asked = (
        "bop-benchmark/lmo",
        True,
        bytes,
        {},
        [],
    )
    server.files = {
        "README.md": b"",
        "lmo_base.zip": zipped({f"lmo/{k}": v for k, v in files.items() if "/" not in k}),
        "lmo_models.zip": zipped({k: v for k, v in files.items() if k.startswith("models")}),
        "lmo_test_bop19.zip": zipped({k: v for k, v in files.items() if k.startswith("test/")}),
        "lmo_test_all.zip": zipped({}),
        "lmo_train_pbr.zip": b"last",
        "lmo_train_pbr.z01": b"first",
    }
    address = f"http://127.0.0.1:{server.server_port}"
    server.download = lambda *more: cli(
        "dataset", "download", *more, "--out", tmp_path, "--endpoint", address
    )
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def unpacked(folder):
    return {name: data for name, data in contents(folder).items() if not name.startswith(".")}


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_goes_on_where_it_stopped(hub, pristine, tmp_path, ranges):
    hub.cut["lmo_test_bop19.zip"], hub.ranges = 100_000, ranges
    broken = hub.download("LM-O")
    assert broken.status == 2
    assert broken.err.startswith("licence: cc-by-4.0") and "run the command again" in broken.err
    hub.asked.clear()
    assert hub.download("lmo", "--json").json["parts"] == ["base", "models", "test_bop19"]
    assert hub.asked == [("lmo_test_bop19.zip", 100_000 * ranges)]
    assert unpacked(tmp_path / "lmo") == contents(pristine)
    assert not list(tmp_path.rglob("*.zip*"))


def test_a_users_file_is_kept(hub, tmp_path):
    own = tmp_path / "lmo/models/models_info.json"
    own.parent.mkdir(parents=True)
    own.write_text("mine")
    assert "kept 1 files" in hub.download("lmo", "--parts", "models").out
    assert own.read_text() == "mine"


def test_damage_in_transit_is_caught(hub, tmp_path):
    hub.corrupt = lambda data: data[:-1] + b"!"
    assert "damaged" in hub.download("lmo").err
    assert not unpacked(tmp_path / "lmo")


@pytest.mark.parametrize(
    "name", ["../escaped", "a/../../escaped", "..\\escaped", "C:/escaped", "/escaped"]
)
def test_an_archive_cannot_write_outside(hub, tmp_path, name):
    hub.files["lmo_base.zip"] = zipped({"lmo/camera.json": "{}", name: "!"})
    assert "leads out of the folder" in hub.download("lmo").err
    assert not [*tmp_path.rglob("escaped"), *unpacked(tmp_path / "lmo")]


def test_an_archive_bomb_is_refused(hub):
    hub.files["lmo_base.zip"] = zipped({"zeros": bytes(60_000_000)})
    assert "unpacks to 60,000,000 bytes" in hub.download("lmo").err


def test_listing_and_what_cannot_be_had(hub):
    assert hub.download("lmo", "--list", "--json").json["bytes"]["train_pbr"] == 9
    assert "has no part val" in hub.download("lmo", "--parts", "val").error
    assert "could not be looked up" in hub.download("nothing").error
    assert "no data set's name" in hub.download("../x").error
    assert "7z" in hub.download("lmo", "--parts", "train_pbr").out


def test_the_sets_of_industryshapes_are_kept_apart(hub, tmp_path):
    hub.repository = "POSE-Lab/IndustryShapes"
    parts = ["Classic_test", "Classic_train", "Extended_test", "cad_models"]
    hub.files = {
        f"bop_format/IndustryShapes_{p}.zip": zipped({"test/000001/a.txt": p}) for p in parts
    }
    hub.download("IndustryShapes")
    assert sorted(unpacked(tmp_path / "industryshapes").values()) == [
        b"Classic_test",
        b"Extended_test",
        b"cad_models",
    ]
