"""hf:// addresses, through the real client, against a hub of one repository on loopback."""

import hashlib
import http.server
import os
import subprocess
import sys
import threading
from pathlib import Path

import onnx
import pytest

import perflab
from perflab.core.progress import Progress, watched_by
from perflab.models.hub import download
from tests.support.decoders import configure, decoder, words


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        file = Path("served", self.path.partition("/resolve/")[2].partition("/")[2])
        self.body = file.read_bytes() if file.is_file() else b""
        self.send_response(200 if self.body else 404)
        self.send_header("X-Repo-Commit", "c" * 40)
        self.send_header(
            "ETag" if self.body else "X-Error-Code",
            hashlib.sha256(self.body).hexdigest() if self.body else "EntryNotFound",
        )
        self.send_header("Content-Length", str(len(self.body)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.body)

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def program(hub, *arguments):
    settings = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": "cache", "no_proxy": "127.0.0.1"}
    environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")} | settings
    return subprocess.run(
        [sys.executable, "-m", "perflab", *arguments], env=environment, capture_output=True, text=True
    )


@pytest.mark.system
def test_a_model_comes_with_its_external_weights(hub, transformer):
    Path("served/onnx").mkdir(parents=True)
    onnx.save(onnx.load(transformer), "served/onnx/model.onnx", save_as_external_data=True, location="model.onnx_data")
    done = program(hub, "run", "hf://owner/tiny/onnx/model.onnx", "--budget", "0.01")
    assert (done.returncode, done.stderr) == (0, "")
    assert (perflab.last().name, perflab.last().frame["verdict"][0]) == ("tiny", "baseline")


def test_a_decoder_comes_with_the_tokenizer_above_its_folder(hub):
    words().save(str(Path(decoder(name="served/onnx/decoder.onnx", tokenizer=False)).parents[1] / "tokenizer.json"))
    done = program(hub, "generate", "hf://owner/tiny/onnx/decoder.onnx", "--prompts", "w1 w2", "--budget", "0.01")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("config", "cause"),
    [({"is_encoder_decoder": True}, "is an encoder-decoder"), ({}, "reads weights only as safetensors")],
)
def test_a_repository_that_cannot_be_run_is_refused_before_any_weights_are_fetched(hub, config, cause):
    Path(configure("served", **config), "model.safetensors" if config else "pytorch_model.bin").write_bytes(b"weights")
    assert cause in program(hub, "run", "hf://owner/tiny").stderr
    assert [each.name for each in Path("cache").glob("**/snapshots/*/*")] == ["config.json"]


def test_a_missing_file_is_named(hub):
    done = program(hub, "run", "hf://owner/tiny/absent.onnx")
    assert done.stderr == "perflab: Can't download 'absent.onnx' from 'owner/tiny': the repository has no such file.\n"


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(perflab.PerflabError, match=r'pip install "perflab\[hub\]"'):
        perflab.run("hf://owner/tiny/model.onnx")


def test_the_hubs_telemetry_is_off_for_the_download_alone(monkeypatch):
    import huggingface_hub
    from huggingface_hub import constants

    def report(*arguments, **keywords):
        raise RuntimeError(f"telemetry off: {constants.HF_HUB_DISABLE_TELEMETRY}")

    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", report)
    with pytest.raises(perflab.PerflabError, match="telemetry off: True"):
        perflab.run("hf://owner/tiny/model.onnx")
    assert constants.HF_HUB_DISABLE_TELEMETRY is False


def test_the_two_bars_of_a_xet_download_make_one_share_that_never_falls(monkeypatch):
    def fetch(*arguments, tqdm_class, **unused):
        with tqdm_class(total=100) as written, tqdm_class(total=100) as received:
            for bar, count in [(received, 60), (written, 20), (received, 20), (written, 80)]:
                bar.update(count)
                bar.refresh()
        return "weights.bin"

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fetch)
    shares = []
    with watched_by(lambda done, doing: shares.append(done)):
        download("owner/tiny/weights.bin", Progress("run"))
    assert shares == sorted(shares)
    assert set(shares) == {0, 0.6, 0.8, 1}


@pytest.mark.parametrize(
    ("address", "asked"),
    [
        ("owner/tiny@refs/pr/3/onnx/m.onnx", "owner/tiny onnx/m.onnx model refs/pr/3"),
        ("spaces/owner/tiny@a%2Fb/m.onnx", "owner/tiny m.onnx space a/b"),
        ("owner/tiny", "owner/tiny config.json model None"),
        ("owner/tiny-1.5@refs/pr/3/", "owner/tiny-1.5 config.json model refs/pr/3"),
        ("owner", "names no repository"),
    ],
)
def test_an_address_means_what_it_means_to_the_hub(monkeypatch, address, asked):
    def report(repository, file, repo_type, revision, **unused):
        raise RuntimeError(f"{repository} {file} {repo_type} {revision}")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", report)
    with pytest.raises(perflab.PerflabError, match=asked):
        perflab.run(f"hf://{address}")
