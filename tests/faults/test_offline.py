"""A hub model that was downloaded before, with a stand-in for the hub on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import made
import numpy as np
import pytest
import timm
from huggingface_hub import constants

import outsample
from outsample.models.networks import hub

X = made.pictures(2, 2)[0]
SHA, FILES = "a" * 40, ["config.json", "model.safetensors"]


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked += 1
        if self.server.reply == "silence":
            self.server.ended.wait()
        elif self.server.reply != "hang up":
            status, body = self.server.reply
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def info(sha):
    return 200, json.dumps({"id": "someone/net", "sha": sha, "siblings": [{"rfilename": name} for name in FILES]})


@pytest.fixture
def server(tmp_path, monkeypatch):
    root = tmp_path / "models--someone--net"
    (root / "refs").mkdir(parents=True)
    (root / "refs" / "main").write_text(SHA)
    (root / "snapshots" / SHA).mkdir(parents=True)
    network = timm.create_model("test_resnet", pretrained_cfg_overlay={"input_size": (3, 32, 32)})
    timm.models._hub.save_for_hf(network, root / "snapshots" / SHA, safe_serialization=True)
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.ended, server.asked, server.folder = threading.Event(), 0, root / "snapshots" / SHA
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(huggingface_hub, "model_info", huggingface_hub.HfApi(endpoint, token=False).model_info)
        monkeypatch.setattr(hub, "PATIENCE", 120)  # a busy machine's slow answer is not silence
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        huggingface_hub.close_session()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.ended.set()
        server.shutdown()
        huggingface_hub.close_session()


@pytest.mark.parametrize("reply", ["silence", "hang up", (503, ""), (200, "<html>Log in</html>"), info(SHA)])
def test_a_downloaded_model_runs_whatever_the_network_does(server, monkeypatch, reply):
    server.reply = reply
    if reply == "silence":
        monkeypatch.setattr(hub, "PATIENCE", 1)
    assert np.array_equal(outsample.embed(X, "someone/net"), outsample.embed(X, server.folder))
    assert server.asked == 1 or (reply, server.asked) == ("silence", 0)


def test_a_model_that_was_never_downloaded_is_refused_by_name(server):
    server.reply = "hang up"
    with pytest.raises(outsample.InputError, match="someone/other"):
        outsample.embed(X, "someone/other")


@pytest.mark.parametrize("newer", [True, False])
def test_a_newer_or_half_downloaded_model_is_fetched(server, monkeypatch, newer):
    server.reply = info("b" * 40 if newer else SHA)
    if not newer:
        (server.folder / "model.safetensors").unlink()
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, local_files_only, **__: str(local_files_only))
    assert hub.snapshot("someone/net", ["*.json", "*.safetensors"], None).name == "False"
