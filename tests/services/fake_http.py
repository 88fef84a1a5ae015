"""The HTTP server under every fake service: routes, a record of requests, and injected faults."""

import contextlib
import json
import re
import threading
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Request:
    method: str
    path: str
    raw_query: str
    headers: Message
    body: bytes
    reply: "Reply | None" = None

    @property
    def query(self):
        return dict(parse_qsl(self.raw_query, keep_blank_values=True))

    @property
    def json(self):
        return json.loads(self.body) if self.body else None

    def matches(self, method, pattern):
        return self.method == method and re.search(pattern, self.path)


@dataclass
class Reply:
    status: int = 200
    body: bytes | dict = b""
    headers: dict = field(default_factory=dict)


HANG_UP = Reply(0)


@dataclass
class _Fault:
    method: str
    pattern: str
    reply: Reply
    times: int
    carried_out: bool


class FakeServer:
    """Listens on loopback within a `with` block. Routes run one at a time."""

    def __init__(self, tls=None):
        self.requests = []
        self.lock = threading.RLock()
        self._routes = []
        self._faults = []
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.fake = self
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    def route(self, method, pattern, handler):
        """`handler(request, *groups)` answers each request whose whole path matches."""
        self._routes.append((method, re.compile(pattern), handler))

    def fail(self, method, pattern, reply, *, times=1, carried_out=False):
        """Answer the next matching requests with `reply`, even after carrying them out."""
        self._faults.append(_Fault(method, pattern, reply, times, carried_out))

    def seen(self, method, pattern):
        return [request for request in self.requests if request.matches(method, pattern)]

    def answer(self, request):
        with self.lock:
            self.requests.append(request)
            for fault in self._faults:
                if fault.times and request.matches(fault.method, fault.pattern):
                    fault.times -= 1
                    if fault.carried_out:
                        self._dispatch(request)
                    request.reply = fault.reply
                    return request.reply
            request.reply = self._dispatch(request)
            return request.reply

    def _dispatch(self, request):
        for method, pattern, handler in self._routes:
            if method == request.method and (match := pattern.fullmatch(request.path)):
                return handler(request, *match.groups())
        return Reply(404)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        # A client that is killed resets its connection.
        with contextlib.suppress(ConnectionResetError):
            super().handle()

    def serve(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = self.server.fake.answer(
            Request(self.command, url.path, url.query, self.headers, body)
        )
        if reply is HANG_UP:
            self.close_connection = True
            return
        content, headers = reply.body, reply.headers
        if isinstance(content, dict):
            content = json.dumps(content).encode()
            headers = {"Content-Type": "application/json", **headers}
        self.send_response(reply.status)
        # With `Connection: close`, nothing but the end of the connection ends the body.
        length = {} if headers.get("Connection") == "close" else {"Content-Length": len(content)}
        for name, value in {**headers, **length}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else content)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def log_message(self, *arguments):
        pass
