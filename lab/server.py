"""The stand-in behind a Messages API on loopback, for whatever should go through the real SDK."""

import json
import sys
import threading
import time
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from kernel import MAX_FRAME, Event
from lab import stand_in
from lab.stand_in import Answer, Failure, Script

MODEL = "stand-in-over-http"
PIECE = 48  # characters in one delta
ERRORS = {400: "invalid_request_error", 401: "authentication_error", 402: "billing_error"}
ERRORS |= {404: "not_found_error", 413: "request_too_large", 429: "rate_limit_error"}
ERRORS |= {529: "overloaded_error"}


def error_body(failure: Failure) -> Event:
    error = {"type": ERRORS.get(failure.status, "api_error"), "message": failure.message}
    return {"type": "error", "error": error}


def events(message: Event, breaks: bool) -> Iterator[Event]:
    opening = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | opening}
    for index, block in enumerate(message["content"]):
        match block:
            case {"type": "tool_use", "input": given}:
                kind = "input_json"
                name = "partial_json"
                text = json.dumps(given)
                empty = {"input": {}}
            case _:
                kind = name = block["type"]
                text, empty = block[name], {name: ""}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        last = breaks and index == len(message["content"]) - 1
        text = text[: len(text) // 2] if last else text
        for start in range(0, len(text), PIECE):
            delta = {"type": f"{kind}_delta", name: text[start : start + PIECE]}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        if last:
            return
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": message["usage"]}
    yield {"type": "message_stop"}


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    @property
    def model(self) -> "Server":
        assert isinstance(self.server, Server)
        return self.server

    def log_message(self, format: str, *args: Any) -> None:
        """Keep quiet: the server's lists are its log."""

    def send_json(self, status: int, body: Event, retry_after: str = "") -> None:
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        if retry_after:
            self.send_header("retry-after", retry_after)
        self.end_headers()
        self.wfile.write(data)

    def fail(self, failure: Failure) -> None:
        self.close_connection = not failure.status  # status 0 is a dead connection
        if failure.status:
            self.send_json(failure.status, error_body(failure), failure.retry_after)

    def stream(self, answer: Answer, message: Event) -> None:
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        errors = [error_body(Failure(529))] if answer.breaks == "error" else []
        for event in (*events(message, bool(answer.breaks)), *errors):
            data = f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
            if event["type"] == "content_block_delta":
                self.model.last_piece = time.time()
            if answer.pause:
                time.sleep(answer.pause)
        self.close_connection = answer.breaks == "drop"
        self.wfile.write(b"" if self.close_connection else b"0\r\n\r\n")

    def do_GET(self) -> None:
        if self.path in self.model.pages:
            return self.send_json(200, self.model.pages[self.path])
        if self.path != f"/v1/models/{MODEL}" or not self.model.tells_window:
            return self.fail(Failure(404, "There is nothing at this path."))
        sizes = {"max_input_tokens": self.model.window, "max_tokens": 128_000}
        self.send_json(200, {"id": MODEL, "type": "model", "display_name": "Stand-in", **sizes})

    def do_POST(self) -> None:
        data, model = self.rfile.read(int(self.headers["content-length"])), self.model
        arrived, request = time.time(), json.loads(data)
        model.headers = {name.lower(): value for name, value in self.headers.items()}
        if model.key and self.headers["authorization"] != f"Bearer {model.key}":
            return self.fail(Failure(401, f"Invalid key: {self.headers['authorization']}"))
        if self.path != "/v1/messages" or request.get("model", MODEL) != MODEL:
            return self.fail(Failure(404, f"model: {request.get('model')}"))
        if len(data) > MAX_FRAME:
            return self.fail(Failure(413, "The request is too large."))
        valid = []

        def script(request: Event) -> Answer | Failure:
            valid.append(request)
            model.requests.append(request)
            model.arrivals.append(arrived)
            return model.script(request)

        answer, message = stand_in.respond(request, script, model.window)
        if isinstance(answer, Failure):
            if not valid and "too long" not in answer.message:
                model.invalid.append(answer.message)
            self.fail(answer)
        elif request.get("stream"):
            self.stream(answer, message)
        else:
            self.send_json(200, message)


class Server(ThreadingHTTPServer):
    def __init__(self, script: Script = stand_in.script, window: int = 200_000) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.script, self.window, self.key = script, window, ""
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[Event] = []  # the valid ones
        self.arrivals: list[float] = []  # when each of those came
        self.invalid: list[str] = []  # why each of the others was refused
        self.tells_window = True
        self.pages: dict[str, Event] = {}  # by path: what else it answers to a GET
        self.last_piece = 0.0  # when it last streamed one
        self.headers: dict[str, str] = {}  # of the last request

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.socket.close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError | json.JSONDecodeError):
            super().handle_error(request, client_address)  # else the client was killed: no news
