"""Stands in front of an HTTP server. It counts bytes, and lets a test change replies."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from .process import HOST


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Exchange:
    server: str
    method: str
    path: str
    headers: dict[str, str]
    """Their names are in lower case."""
    body: bytes
    size: int = 0
    """The bytes of the request and of its reply, with their headers."""
    request_size: int = 0

    def forward(self) -> Reply:
        with closing(HTTPConnection(self.server)) as connection:
            connection.request(self.method, self.path, self.body or None, self.headers)
            reply = connection.getresponse()
            headers = {name.lower(): value for name, value in reply.getheaders()}
            return Reply(reply.status, reply.read(), headers)


@dataclass
class Proxy:
    url: str
    answer: Callable[[Exchange], Reply | None] = Exchange.forward
    """With `None`, the connection is cut."""
    exchanges: list[Exchange] = field(default_factory=list)

    def take(self) -> list[Exchange]:
        """The exchanges since the last call."""
        taken, self.exchanges = self.exchanges, []
        return taken


@contextmanager
def proxy(url: str) -> Iterator[Proxy]:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self) -> None:
            with suppress(ConnectionError):
                super().handle()

        def relay(self) -> None:
            headers = {name.lower(): value for name, value in self.headers.items()}
            body = self.rfile.read(length := int(headers.get("content-length", 0)))
            if len(body) < length:
                raise ConnectionAbortedError
            exchange = Exchange(url.removeprefix("http://"), self.command, self.path, headers, body)
            front.exchanges.append(exchange)
            reply = front.answer(exchange)
            exchange.request_size = len(self.requestline + str(self.headers)) + length
            exchange.size, exchange.body = exchange.request_size, b""
            if reply is None:
                raise ConnectionAbortedError
            headers = {k: v for k, v in reply.headers.items() if k != "transfer-encoding"}
            if self.command != "HEAD":
                headers["content-length"] = str(len(reply.body))
            lines = [f"HTTP/1.1 {reply.status} -", *(f"{k}: {v}" for k, v in headers.items())]
            head = "\r\n".join([*lines, "", ""]).encode()
            exchange.size += len(head) + len(reply.body)
            self.wfile.write(head + reply.body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

        def log_message(self, format: str, *args: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server((HOST, 0), Handler) as server:
        front = Proxy(f"http://{HOST}:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield front
        finally:
            server.shutdown()
