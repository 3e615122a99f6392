"""A model, an MCP server and OpenCode 2 on one port, as far as `jobs.py` needs them."""

import json
import queue
import threading
import time
import uuid
from collections.abc import Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, ClassVar

Json = dict[str, Any]

WORDS = ["An ", "answer ", 'with "quotes", ', "two\nlines ", "and an é."]
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
RESULTS: dict[str, Json] = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "weather", "version": "1"},
    },
    "tools/list": {
        "tools": [
            {"name": name, "description": "Tells the weather.", "inputSchema": SCHEMA}
            for name in ["forecast", "history"]
        ]
    },
    "tools/call": {
        "content": [{"type": "text", "text": '{"sky": "clear"}'}],
        "structuredContent": {"sky": "clear"},
    },
}


class StandIn(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    listeners: ClassVar[list[queue.SimpleQueue[Json]]] = []

    def log_message(self, *_: object) -> None:
        pass

    def begin(self, status: int, kind: str, **headers: object) -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()

    def answer(self, body: object, status: int = 200) -> None:
        text = json.dumps(body).encode()
        self.begin(
            status, "application/json", content_length=len(text), mcp_session_id="one"
        )
        self.wfile.write(text)

    def stream(self, events: Iterable[object]) -> None:
        self.begin(200, "text/event-stream", transfer_encoding="chunked")
        for event in events:
            data = event if isinstance(event, str) else json.dumps(event)
            frame = f"data: {data}\n\n".encode()
            self.wfile.write(b"%x\r\n%b\r\n" % (len(frame), frame))
        self.wfile.write(b"0\r\n\r\n")

    def do_GET(self) -> None:
        path = self.path.split("?")[0]
        if path == "/api/event":
            events: queue.SimpleQueue[Json] = queue.SimpleQueue()
            events.put({"type": "server.connected"})
            self.listeners.append(events)
            self.stream(iter(events.get, None))
        elif path == "/api/info":
            self.answer({"version": "2.0.0", "pid": 1})
        elif path.startswith("/file/"):
            self.answer("x" * int(path.removeprefix("/file/")))
        else:
            self.answer({"data": []}, 405 if path == "/mcp" else 200)

    def do_POST(self) -> None:
        if self.path.endswith("/prompt"):
            body = b""
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)
            self.rfile.readline()
            return self.run_turn(self.path.split("/")[-2], json.loads(body)["id"])
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if self.path == "/mcp":
            self.serve_mcp(request)
        elif self.path == "/api/session":
            self.answer({"data": {"id": new_id("ses"), "time": {}, **request}})
        else:
            self.complete()

    def complete(self) -> None:
        words = [{"choices": [{"index": 0, "delta": {"content": w}}]} for w in WORDS]
        stop = {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}
        usage = {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 5}}
        self.stream([*words, stop, usage, "[DONE]"])

    def serve_mcp(self, request: Json) -> None:
        if "id" not in request:
            return self.answer(None, 202)
        reply = {"jsonrpc": "2.0", "id": request["id"]}
        if request["method"] not in RESULTS:
            self.answer({**reply, "error": {"code": -32601, "message": "unknown"}})
        # Servers answer either way.
        elif request["id"] % 2:
            self.answer({**reply, "result": RESULTS[request["method"]]})
        else:
            self.stream([{**reply, "result": RESULTS[request["method"]]}])

    def run_turn(self, session: str, asked: str) -> None:
        self.answer({"data": {"id": asked}})
        step = {"assistantMessageID": new_id("msg")}
        happenings: list[tuple[str, Json]] = [
            ("inbox.delivered", {"inboxID": asked}),
            ("step.started", {**step, "model": {"id": "m", "providerID": "p"}}),
            *[("text.delta", {**step, "delta": word}) for word in WORDS],
            ("text.ended", {**step, "text": "".join(WORDS)}),
            ("step.streamed", step),
            ("step.ended", {**step, "finish": "stop", "tokens": {"input": 9}}),
            ("execution.succeeded", {}),
        ]
        for kind, facts in happenings:
            event = {"type": f"session.{kind}", "created": time.time_ns() // 10**6}
            for listener in self.listeners:
                listener.put({**event, "data": {"sessionID": session, **facts}})


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_: object) -> None:
        """A daemon that stops breaks its connections. Any other failure fails a job."""


def start() -> int:
    """Serves until this program ends. Returns the port."""
    server = Server(("127.0.0.1", 0), StandIn)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port
