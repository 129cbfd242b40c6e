"""A stand-in for a company's network, on loopback: a mirror behind a private authority, and a proxy."""

import base64
import os
import select
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme


class _Files(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        self.server.seen.append(self.path)


class _Tunnel(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_CONNECT(self):
        allowed = self.headers["Proxy-Authorization"] == f"Basic {base64.b64encode(b'ann:p@ss').decode()}"
        self.send_response(200 if allowed else 407)
        self.send_header("Proxy-Authenticate", 'Basic realm="proxy"')
        self.end_headers()
        if allowed:
            with socket.create_connection(self.server.mirror) as mirror, suppress(OSError):
                mirror.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                other = {mirror: self.connection, self.connection: mirror}
                while data := (source := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                    other[source].sendall(data)

    def log_message(self, *_):
        self.server.seen.append(self.path)


@contextmanager
def _serving(handler, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.seen = []
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A new user's home: an empty cache, and no mirror, proxy or authority of the developer's."""
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_CA_BUNDLE")) or name.startswith(("CONDA", "SSL_", "XDG_")):
            monkeypatch.delenv(name)
    home = tmp_path / "Zoë's home"
    (home / ".m2").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("XDG_CACHE_HOME", str(home / "cache"))
    return home


@pytest.fixture
def mirror(home, tmp_path, monkeypatch):
    """Serves `.folder` at `.url`, with a certificate that only SSL_CERT_FILE vouches for."""
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(home / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(home / "ca.pem"))
    with _serving(partial(_Files, directory=tmp_path / "mirror"), tls) as server:
        server.folder, server.url = tmp_path / "mirror", f"https://127.0.0.1:{server.server_port}"
        yield server


@pytest.fixture
def proxy(mirror, monkeypatch):
    """The HTTPS_PROXY. It asks for a password, and leads to the mirror only."""
    with _serving(_Tunnel) as server:
        server.mirror = mirror.server_address
        monkeypatch.setenv("HTTPS_PROXY", f"http://ann:p%40ss@127.0.0.1:{server.server_port}")
        yield server
