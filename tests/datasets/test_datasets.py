"""The simulated data, and the JTPA download from a server on the loopback interface."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pooch
import pytest

from surrpolicy.datasets import job_training, jtpa, load_jtpa
from tests.formula.cases import refused

FILE = "\ufeffD,earnings,edu,prevearn\r\n1,1500,12,0\r\n0,200,9,3100\r\n".encode()
ROWS = pd.DataFrame({"earnings": [1500, 200], "D": [1, 0], "edu": [12, 9], "prevearn": [0, 3100]})


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests += 1
        self.send_response(self.server.status)
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status, server.body = 0, 200, FILE
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(jtpa, "URL", f"http://127.0.0.1:{server.server_port}/jtpa.csv")
        monkeypatch.setattr(jtpa, "SHA256", hashlib.sha256(FILE).hexdigest())
        monkeypatch.setattr(pooch, "os_cache", lambda name: tmp_path / name)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_file_is_downloaded_once_and_again_if_the_cache_is_damaged(server, tmp_path):
    for _ in range(2):
        pd.testing.assert_frame_equal(load_jtpa(), ROWS)
    assert server.requests == 1
    (cached,) = (tmp_path / "surrpolicy").iterdir()
    cached.write_bytes(FILE[:-9])
    pd.testing.assert_frame_equal(load_jtpa(), ROWS)
    assert server.requests == 2


@pytest.mark.parametrize(("status", "cause"), [(200, "hash"), (404, "404")])
def test_a_bad_download_is_refused_and_not_kept(server, tmp_path, status, cause):
    server.status, server.body = status, FILE.replace(b"1500", b"1501")
    with refused(cause, "path="):
        load_jtpa()
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_local_copy_needs_no_download(server, tmp_path):
    path = tmp_path / "copy.csv"
    path.write_bytes(FILE)
    pd.testing.assert_frame_equal(load_jtpa(path), ROWS)
    path.write_bytes(FILE.replace(b"prevearn", b"prev_earn"))
    with refused("'prevearn'", "'prev_earn'"):
        load_jtpa(path)
    assert server.requests == 0


def test_the_hash_is_that_of_the_public_file(shared_data):
    raw = shared_data / "raw" / "KT_JTPA.csv"
    assert hashlib.sha256(raw.read_bytes()).hexdigest() == jtpa.SHA256
    data = load_jtpa(raw)
    pd.testing.assert_frame_equal(data, load_jtpa(shared_data / "jtpa_kt.csv"))
    assert (len(data), data.D.sum()) == (9223, 6133)


def test_the_simulated_data_say_so_and_follow_their_seed():
    data = job_training(300)
    assert list(data) == ["y", "a", "edu", "earn"]
    assert "Simulated" in data.attrs["description"]
    assert data.equals(job_training(300))
    assert not data.equals(job_training(300, seed=1))
    for bad in ({"n": 0}, {"n": 2.5}, {"seed": -1}):
        with refused(f"{next(iter(bad))}="):
            job_training(**bad)


def test_the_simulated_effect_is_the_documented_one():
    data = job_training(400_000)
    x = np.column_stack([np.ones(len(data)), data.edu - 12, data.earn])
    treated, control = (
        np.linalg.lstsq(x[data.a == arm], data.y[data.a == arm], rcond=None)[0] for arm in (1, 0)
    )
    np.testing.assert_allclose(treated - control, [2400, -700, -0.45], rtol=0.12)
    assert data.a.mean() == pytest.approx(2 / 3, abs=0.003)
    assert data.y.min() >= 0
