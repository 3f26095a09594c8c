"""Fetching and converting models, against a small hub on loopback."""

import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import gguf
import numpy as np
import pytest

from evalcore.engines.local.endpoint import Endpoint
from evalcore.engines.local.models import find_model
from evalcore.engines.local.settings import Settings
from evalcore.errors import SkilltrialError
from evalcore.events import Progress

pytestmark = pytest.mark.needs("model")

COMMIT = "c0ffee" + "0" * 34
GGUF = b"GGUF" + bytes(1000)
CONFIG = {
    "model_type": "llama",
    "architectures": ["LlamaForCausalLM"],
    "vocab_size": 4,
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "rms_norm_eps": 1e-5,
    "rope_theta": 1000,
    "tie_word_embeddings": True,
}
TOKENIZER = {
    "pre_tokenizer": {
        "type": "Sequence",
        "pretokenizers": [
            {"type": "Digits", "individual_digits": True},
            {"type": "ByteLevel", "add_prefix_space": False},
        ],
    },
    "model": {"type": "BPE", "vocab": {"ab": 3, "a": 1, "b": 2}, "merges": ["a b"]},
    "added_tokens": [{"id": 0, "content": "<end>", "special": True}],
}
SMOLLM3 = {"model_type": "smollm3", "architectures": ["SmolLM3ForCausalLM"], "no_rope_layers": [1]}
WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"  # noqa: E501
SMOLLM3_TOKENIZER = {
    "pre_tokenizer": {
        "type": "Sequence",
        "pretokenizers": [
            {"type": "Split", "pattern": {"Regex": WORDS}, "behavior": "Isolated", "invert": False},
            {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False},
        ],
    },
    "model": TOKENIZER["model"] | {"ignore_merges": True},
}
SHAPES = {
    "embed_tokens": (4, 32),
    "norm": (32,),
    "layers.0.input_layernorm": (32,),
    "layers.0.post_attention_layernorm": (32,),
    "layers.0.self_attn.q_proj": (32, 32),
    "layers.0.self_attn.k_proj": (16, 32),
    "layers.0.self_attn.v_proj": (16, 32),
    "layers.0.self_attn.o_proj": (32, 32),
    "layers.0.mlp.gate_proj": (64, 32),
    "layers.0.mlp.up_proj": (64, 32),
    "layers.0.mlp.down_proj": (32, 64),
}


def safetensors(shapes):
    """Every value is the number of its row, in bfloat16."""
    header, data = {}, b""
    for name, shape in shapes.items():
        raw = (np.indices(shape)[0].astype(np.float32).view(np.uint32) >> 16).astype(np.uint16).tobytes()
        header[f"model.{name}.weight"] = {
            "dtype": "BF16",
            "shape": shape,
            "data_offsets": [len(data), len(data) + len(raw)],
        }
        data += raw
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def checkpoint(config=(), tokenizer=(), template="{{ messages }}", shapes=SHAPES):
    return {
        "config.json": json.dumps(CONFIG | dict(config)).encode(),
        "tokenizer.json": json.dumps(TOKENIZER | dict(tokenizer)).encode(),
        "tokenizer_config.json": json.dumps({"eos_token": "<end>", "chat_template": template}).encode(),
        "model.safetensors": safetensors(shapes),
    }


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        name = self.path.partition(f"/resolve/{COMMIT}/")[2]
        listing = {"id": "owner/name", "sha": COMMIT, "siblings": [{"rfilename": name} for name in self.server.files]}
        body = self.server.files[name] if name else json.dumps(listing).encode()
        self.send_response(self.server.status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha1(body).hexdigest())
        self.send_header("X-Repo-Commit", COMMIT)
        self.end_headers()
        return name, body

    def do_GET(self):
        name, body = self.do_HEAD()
        if name:
            self.server.sent.append(name)
            self.server.sending.set()
            self.server.may_send.wait()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    def __init__(self, cache):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.files, self.sent, self.status = {}, [], 200
        self.sending, self.may_send = threading.Event(), threading.Event()
        self.may_send.set()
        self.cache = cache
        self.env = {"HF_ENDPOINT": f"http://127.0.0.1:{self.server_port}", "SKILLTRIAL_CACHE_DIR": str(cache)}

    def endpoint(self, model="owner/name"):
        return Endpoint(find_model(None, model, self.env), Settings())

    def kept(self):
        return [path for path in self.cache.glob("models/*") if path.suffix != ".lock"]

    def stop(self):
        self.may_send.set()
        self.shutdown()
        self.server_close()


class Recorded(Progress):
    def __init__(self):
        self.notes, self.steps, self.waiting = [], {}, threading.Event()

    def note(self, message):
        self.notes.append(message)
        if message.startswith("Waiting"):
            self.waiting.set()

    def advance(self, task, done, total, *, in_bytes=False):
        assert in_bytes
        self.steps.setdefault(task, []).append((done, total))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = Hub(tmp_path / "cache")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.stop()


def test_a_gguf_file_is_fetched_once_with_progress_and_then_works_offline(hub, capfd):
    content = GGUF + bytes(25 * 2**20)
    hub.files = {"m.gguf": content, "README.md": b"x"}
    endpoint, progress, later = hub.endpoint(), Recorded(), Recorded()
    endpoint.download(progress)
    hub.stop()
    hub.endpoint().download(later)

    assert [file.read_bytes() == content for file in hub.kept()] == [True]
    done, totals = zip(*progress.steps["Downloading owner/name"], strict=True)
    assert (done[0], done[-1], set(totals)) == (0, len(content), {len(content)})
    assert len(done) > 2
    assert list(done) == sorted(set(done))
    assert str(hub.cache) in progress.notes[0]
    assert (later.notes, later.steps) == ([], {})
    assert hub.endpoint().spec_settings == endpoint.spec_settings
    assert capfd.readouterr() == ("", "")


def test_one_of_several_gguf_files_must_be_named(hub):
    hub.files = {"q4.gguf": GGUF, "large/q8.gguf": GGUF + b"8", "f16-00001-of-00002.gguf": GGUF}
    refusals = {"": "several GGUF files", ":q5.gguf": 'Did you mean "q4.gguf"', ":f16-00001-of-00002.gguf": "split"}
    for suffix, message in refusals.items():
        with pytest.raises(SkilltrialError, match=message):
            hub.endpoint(f"owner/name{suffix}").download(Progress())
    hub.endpoint("owner/name:large/q8.gguf").download(Progress())

    assert hub.sent == ["large/q8.gguf"]
    assert [file.read_bytes() for file in hub.kept()] == [GGUF + b"8"]


def test_safetensors_are_converted_and_not_kept(hub):
    hub.files, progress = checkpoint(), Recorded()
    hub.endpoint().download(progress)

    [file] = hub.kept()
    converted = gguf.GGUFReader(file)
    values = {tensor.name: gguf.dequantize(tensor.data, tensor.tensor_type).round() for tensor in converted.tensors}
    interleaved = [head * 8 + row for head in range(4) for row in (0, 4, 1, 5, 2, 6, 3, 7)]
    assert values["blk.0.attn_q.weight"][:, 0].tolist() == interleaved
    assert values["blk.0.attn_k.weight"][:, 0].tolist() == interleaved[:16]
    assert values["blk.0.attn_v.weight"][:, 0].tolist() == list(range(16))
    assert values["output_norm.weight"].tolist() == list(range(32))
    assert converted.fields["tokenizer.ggml.tokens"].contents() == ["<end>", "a", "b", "ab"]
    assert converted.fields["llama.rope.freq_base"].contents() == 1000
    assert [done == total for done, total in progress.steps["Converting"]] == [False] * len(SHAPES) + [True]


def test_smollm3_gets_its_own_architecture_and_tokenizer(hub):
    hub.files = checkpoint(SMOLLM3, SMOLLM3_TOKENIZER)
    hub.files |= {"tokenizer_config.json": b'{"eos_token": "<end>"}', "chat_template.jinja": b"{{ xml_tools }}"}
    hub.endpoint().download(Progress())

    [file] = hub.kept()
    fields = {name: field.contents() for name, field in gguf.GGUFReader(file).fields.items()}
    assert (fields["general.architecture"], fields["smollm3.block_count"]) == ("smollm3", 1)
    assert (fields["tokenizer.ggml.pre"], fields["tokenizer.ggml.add_bos_token"]) == ("llama-bpe", False)
    assert fields["tokenizer.chat_template"] == "{{ xml_tools }}"


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        (checkpoint(config={"model_type": "qwen2"}), "model_type in config.json"),
        (checkpoint(config={"rope_scaling": {"rope_type": "llama3"}}), "rope_scaling"),
        (checkpoint(config={"rope_parameters": {"rope_type": "yarn", "rope_theta": 1}}), "rope_parameters"),
        (checkpoint(config={"attention_bias": True}), "attention_bias"),
        (checkpoint(config={"vocab_size": 5}), "has 4 tokens"),
        (checkpoint(tokenizer={"pre_tokenizer": {"type": "Metaspace"}}), "in tokenizer.json"),
        (checkpoint(config=SMOLLM3), "in tokenizer.json"),
        (checkpoint(tokenizer=SMOLLM3_TOKENIZER), "in tokenizer.json"),
        (checkpoint(SMOLLM3 | {"no_rope_layers": [0]}, SMOLLM3_TOKENIZER), "no_rope_layers"),
        (checkpoint(SMOLLM3 | {"use_sliding_window": True}, SMOLLM3_TOKENIZER), "use_sliding_window"),
        (checkpoint(template=None), "no chat template"),
        ({"model.safetensors": b""}, "no config.json"),
        ({"pytorch_model.bin": b""}, "neither a GGUF file nor"),
    ],
)
def test_a_model_that_would_be_converted_wrongly_is_refused_before_its_weights_are_fetched(hub, files, reason):
    hub.files = files
    with pytest.raises(SkilltrialError, match=f"Cannot convert owner/name: .*{reason}.*GGUF"):
        hub.endpoint().download(Progress())
    assert "model.safetensors" not in hub.sent


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"m.gguf": b"<html>"}, "not a GGUF file"),
        (checkpoint(shapes=SHAPES | {"layers.0.self_attn.q_norm": (8,)}), "do not match.*q_norm"),
        (checkpoint(config={"tie_word_embeddings": False}), "do not match.*lm_head"),
        (checkpoint() | {"model.safetensors": b"nonsense"}, "cannot be read"),
        (checkpoint() | {"model.safetensors": safetensors(SHAPES)[:-10]}, "do not match.*down_proj"),
    ],
)
def test_wrong_weights_are_not_kept(hub, files, reason):
    hub.files = files
    with pytest.raises(SkilltrialError, match=reason):
        hub.endpoint().download(Progress())
    assert hub.kept() == []


@pytest.mark.parametrize(("status", "fix"), [(401, "HF_TOKEN"), (403, "HF_TOKEN"), (404, "no such"), (500, "later")])
def test_the_hubs_refusals_give_cause_and_fix(hub, status, fix):
    hub.status = status
    with pytest.raises(SkilltrialError, match=f"Cannot download owner/name: .*{fix}") as refusal:
        hub.endpoint().download(Progress())
    assert str(status) in str(refusal.value)


def test_an_unreachable_hub(hub):
    hub.stop()
    with pytest.raises(SkilltrialError, match="Check the network"):
        hub.endpoint().download(Progress())


def test_a_full_disk_is_noticed_before_the_download(hub, monkeypatch):
    hub.files = {"m.gguf": GGUF}
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
    with pytest.raises(SkilltrialError, match=r"is free.*SKILLTRIAL_CACHE_DIR"):
        hub.endpoint().download(Progress())
    assert hub.sent == []


def test_a_cache_that_cannot_be_written(hub):
    hub.cache.write_text("a file")
    with pytest.raises(SkilltrialError, match=r"Cannot store.*SKILLTRIAL_CACHE_DIR"):
        hub.endpoint().download(Progress())


def test_two_runs_at_once_download_once(hub):
    hub.files, second = {"m.gguf": GGUF}, Recorded()
    hub.may_send.clear()
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(hub.endpoint().download, Progress())]
        hub.sending.wait(60)
        runs.append(pool.submit(hub.endpoint().download, second))
        waited = second.waiting.wait(60)
        hub.may_send.set()

    assert [run.exception() for run in runs] == [None, None]
    assert waited
    assert hub.sent == ["m.gguf"]


@pytest.mark.parametrize(("ending", "leftovers"), [(signal.SIGINT, []), (signal.SIGKILL, [".partial"])])
def test_an_interrupted_download_is_never_taken_for_a_model(hub, ending, leftovers):
    hub.files = {"m.gguf": GGUF}
    hub.may_send.clear()
    # A shell starts background jobs with SIGINT ignored, and the child would inherit that.
    script = (
        "import os, signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from evalcore.engines import connect; from evalcore.engines.protocol import EngineRequest, Progress;"
        "connect(EngineRequest('local', model='owner/name'), os.environ).prepare(Progress())"
    )
    with subprocess.Popen([sys.executable, "-c", script], env=os.environ | hub.env) as process:
        assert hub.sending.wait(60)
        process.send_signal(ending)
    assert process.returncode == -ending
    assert [path.suffix for path in hub.kept()] == leftovers

    hub.may_send.set()
    hub.endpoint().download(Progress())
    assert [file.read_bytes() for file in hub.kept()] == [GGUF]
