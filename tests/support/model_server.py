"""A scripted model on loopback, for driving the real agent CLIs. Its answers say nothing about any real model."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from urllib.parse import urlsplit

from tests.support import model_chat, model_messages, model_responses
from tests.support.model_script import (
    CACHE_READ_TOKENS,
    INPUT_TOKENS,
    KEY,
    OUTPUT_TOKENS,
    Call,
    Cut,
    Drip,
    Fail,
    Hang,
    LoadSkill,
    Refuse,
    Request,
    Say,
    Shell,
    sequence,
)

__all__ = [
    "CACHE_READ_TOKENS",
    "INPUT_TOKENS",
    "KEY",
    "OUTPUT_TOKENS",
    "Call",
    "Cut",
    "Drip",
    "Fail",
    "Hang",
    "LoadSkill",
    "Refuse",
    "Request",
    "Say",
    "ScriptedModel",
    "Shell",
    "sequence",
]

_PROTOCOLS = {"completions": model_chat, "messages": model_messages, "responses": model_responses}


class ScriptedModel:
    """`routes` maps other paths, such as a login's token endpoint, to a function from request body to JSON."""

    def __init__(self, script=None):
        self.script = script or sequence(Say("Done."))
        self.requests = []
        self.routes = {}
        self.closing = threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.model = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def env(self):
        return {
            "ANTHROPIC_API_KEY": KEY,
            "ANTHROPIC_BASE_URL": self.url,
            "OPENAI_API_KEY": KEY,
            "OPENAI_BASE_URL": f"{self.url}/v1",
        }


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        # Agents are killed in the middle of an answer.
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass

    def do_GET(self):
        # 426 makes Codex give up on WebSockets at once.
        if "upgrade" in self.headers:
            self._send_json(426, {})
        else:
            self._route(b"")

    def do_POST(self):
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        protocol = _PROTOCOLS.get(urlsplit(self.path).path.rpartition("/")[2])
        if protocol is None:
            self._route(content)
            return
        request = protocol.read(json.loads(content), {name.lower(): value for name, value in self.headers.items()})
        self.server.model.requests.append(request)
        self._answer(protocol, request, self.server.model.script(request))

    def _route(self, content):
        route = self.server.model.routes.get(urlsplit(self.path).path)
        self._send_json(*((200, route(content)) if route else (404, {})))

    def _answer(self, protocol, request, step):
        match step:
            case Fail(status=200):
                self._stream(protocol.frames([protocol.error_event(step)]))
            case Refuse(text) if request.protocol != "responses" and not request.body.get("stream"):
                self._send_json(200, protocol.whole_text(request, text, protocol.REFUSED))
            case Refuse(text):
                self._stream(protocol.frames(protocol.text_events(request, [text], protocol.REFUSED)))
            case Fail():
                self._send_json(step.status, protocol.error(step), step.headers)
            case Hang():
                self.server.model.closing.wait()
            case Drip():
                self._stream(protocol.frames(protocol.text_events(request, self._endless_words())))
            case Cut():
                self._stream(islice(protocol.frames(protocol.text_events(request, ["Half an"])), 3))
            case Say(text) if request.protocol != "responses" and not request.body.get("stream"):
                self._send_json(200, protocol.whole_text(request, text))
            case Say(text):
                self._stream(protocol.frames(protocol.text_events(request, [text])))
            case _:
                self._stream(protocol.frames(protocol.call_events(request, step)))

    def _endless_words(self):
        while not self.server.model.closing.wait(0.1):
            yield "more "
        raise ConnectionAbortedError

    def _stream(self, frames):
        self._send_head(200, {"content-type": "text/event-stream"})
        for frame in frames:
            self.wfile.write(frame.encode())

    def _send_json(self, status, body, headers=()):
        content = json.dumps(body).encode()
        self._send_head(status, {"content-type": "application/json", "content-length": len(content), **dict(headers)})
        self.wfile.write(content)

    def _send_head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
