"""The viewer without TensorBoard: one record, served to this machine alone."""

import secrets
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

STATIC = Path(__file__).parent / "static"
TYPES = {".js": "text/javascript", ".css": "text/css"}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class CaseServer(ThreadingHTTPServer):
    """Other users and other pages can reach a port on loopback too, so every path starts with a secret."""

    def __init__(self, record: bytes, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.secret = secrets.token_urlsafe(16)
        self.address = f"http://127.0.0.1:{self.server_port}/{self.secret}/"
        self.routes = {
            "": ("text/html; charset=utf-8", (STATIC / "single.html").read_bytes()),
            "record": ("application/octet-stream", record),
        }
        for path in (path for path in STATIC.iterdir() if path.suffix in TYPES):
            self.routes[f"static/{path.name}"] = TYPES[path.suffix], path.read_bytes()


class _Handler(BaseHTTPRequestHandler):
    server: CaseServer

    def do_GET(self) -> None:
        secret, _, route = self.path.partition("?")[0].removeprefix("/").partition("/")
        if not secrets.compare_digest(secret.encode(), self.server.secret.encode()) or route not in self.server.routes:
            self.send_error(404, explain="Open the whole address that monai-ext view printed")
            return
        kind, content = self.server.routes[route]
        self.send_response(200)
        for name, value in ({"Content-Type": kind, "Content-Length": str(len(content))} | _HEADERS).items():
            self.send_header(name, value)
        with suppress(ConnectionError):  # The user has closed or reloaded the page.
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *_: Any, **__: Any) -> None:
        """The terminal keeps showing the address."""
