"""Only the project's own page gets in, and it gets only the project's images."""

import json
from http.client import HTTPConnection
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image

from tests.annotate.support import full_disk, serving
from torchaam.annotate.server import Server
from torchaam.errors import InputError


class Client:
    def __init__(self, server):
        self.server, address = server, urlsplit(server.address)
        self.port, self.root = address.port, address.path

    def request(self, path, body=None, **headers):
        connection = HTTPConnection("127.0.0.1", self.port)
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        response.body = response.read()
        connection.close()
        return response

    def call(self, call, /, **values):
        return self.request(f"{self.root}call/{call}", json.dumps(values))


@pytest.fixture
def client(session, tmp_path):
    with serving(session, tmp_path / "results") as server:
        yield Client(server)


def test_it_needs_the_token_its_own_host_and_its_own_origin(client):
    assert client.server._socket.getsockname()[0] == "127.0.0.1"
    page, own = client.request(client.root), f"127.0.0.1:{client.port}"
    assert page.status == 200 and "default-src 'self'" in page.headers["Content-Security-Policy"]
    for path in ("/", "/main.js", "/call/project", client.root[:-2] + "/", "/%C3%A9/"):
        assert client.request(path).status == client.request(path, "{}").status == 403
    call = client.root + "call/project"
    assert client.request(call, "{}", Origin=f"http://{own}").status == 200
    for host in (f"example.invalid:{client.port}", "127.0.0.1", f"{own}.example.invalid"):
        assert client.request(call, "{}", Host=host).status == 403
    for origin in ("http://example.invalid", "null", "http://127.0.0.1:1", f"https://{own}"):
        assert client.request(call, "{}", Origin=origin).status == 403


def test_the_address_on_the_browsers_command_line_works_once(client):
    path = urlsplit(client.server.one_time_address).path
    assert client.request(path).headers["Location"] == client.root
    assert client.request(path).status == 403


def test_it_serves_no_file_but_the_page_and_the_images(client, tmp_path):
    Image.new("L", (8, 8)).save(tmp_path / "private.png")
    for name in (
        "../private.png",
        str(tmp_path / "private.png"),
        "../labels.json",
        "0.png/../../private.png",
    ):
        assert (
            client.call("pixels", name=name, shrink=1).status == client.call("image", name=name).status == 422
        )
    for path in ("../server.py", "%2e%2e/server.py", "..%2fserver.py", str(tmp_path / "private.png")):
        assert client.request(client.root + path).status == 404
    answer = client.call("pixels", name="0.png", shrink=1, window=[10, 20, 14, 23])
    assert answer.body == np.asarray(Image.open(tmp_path / "images/0.png"))[20:23, 10:14].tobytes()


def test_bad_requests_are_refused_and_change_nothing(client, project, monkeypatch):
    before, image = project.labels.read_bytes(), json.loads(client.call("image", name="0.png").body)

    def save(x=50, revision=image["revision"], **changes):
        shape = json.loads(json.dumps(image["shapes"][0]))
        shape["points"]["0"]["x"] = x
        contents = {"shapes": [shape], "skipped": False, "checked": False, "scale": None} | changes
        return client.call(
            "save", name="0.png", fingerprint=image["fingerprint"], revision=revision, contents=contents
        ).status

    assert [save(x) for x in (1e300, float("inf"), None, "left")] == [422, 422, 422, 400]
    assert (save(scale=-1), save(shapes=3), save(revision=0)) == (422, 400, 409)
    assert client.call("_long_news").status == client.call("__init__").status == 404
    assert client.request(client.root + "call/save", "{").status == 400
    assert client.call("pixels", name="0.png", shrink=3).status == 422
    assert client.call("export", formats=["word"], fit_rest=True, measures=False).status == 422
    with full_disk(monkeypatch):
        assert save() == 507
    monkeypatch.setattr("torchaam.annotate.server._LARGEST", 100)
    assert save() == 413
    assert project.labels.read_bytes() == before


def test_a_port_that_is_taken_is_named_unless_it_was_only_last_times(client, session):
    with pytest.raises(InputError, match=f"port={client.port}"):
        Server(session, lambda: None, client.port)
    other = Server(session, lambda: None)
    other._socket.close()
    assert urlsplit(other.address).port != client.port
