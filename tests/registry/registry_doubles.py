"""Servers that are written here. As a program, it serves PORT as a metadata server that has no
expiry and refuses every PUT over an rpc_meta key."""

import base64
import contextlib
import select
import socket
import socketserver
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit


class Listener:
    """Calls `serve` with each connection, on a thread of its own. A restart keeps the port."""

    def __init__(self, serve):
        self.serve = serve
        self.port = 0

    def start(self):
        def handle(connection, *_):
            with contextlib.suppress(OSError):
                self.serve(connection)

        self.server = socketserver.ThreadingTCPServer(("127.0.0.1", self.port), handle, False)
        self.server.allow_reuse_address = self.server.daemon_threads = True
        self.server.request_queue_size = 128
        self.server.server_bind()
        self.server.server_activate()
        self.port = self.server.server_address[1]
        threading.Thread(target=self.server.serve_forever, args=[0.02], daemon=True).start()

    def stop(self):
        self.server.shutdown()
        self.server.server_close()


class TlsFront(Listener):
    def __init__(self, certificate, key, login, backend_port):
        super().__init__(self.relay)
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(certificate, key)
        self.header = b"Authorization: Basic " + base64.b64encode(login.encode())
        self.backend = ("127.0.0.1", backend_port)

    def relay(self, connection):
        with (
            self.context.wrap_socket(connection, server_side=True) as client,
            socket.create_connection(self.backend) as backend,
        ):
            source, data = client, client.recv(1 << 16)
            if self.header not in data:
                client.sendall(b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n")
                return
            while data:
                (backend if source is client else client).sendall(data)
                source = select.select([client, backend], [], [])[0][0]
                data = source.recv(1 << 16)


def serve_as_mooncake(connection):
    """Answers a frame of its control protocol, and hangs up on anything else."""
    stream = connection.makefile("rb")
    length = int.from_bytes(stream.read(8), "little")
    if 0 < length <= 1 << 20:
        answer = stream.read(length)[:1] + b'{"status":"success"}'
        connection.sendall(len(answer).to_bytes(8, "little") + answer)


VALUES = {}


class WithoutExpiry(BaseHTTPRequestHandler):
    def answer(self, status, body=b""):
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def key(self):
        return parse_qs(urlsplit(self.path).query)["key"][0]

    def do_GET(self):
        value = VALUES.get(self.key())
        self.answer(*(404,) if value is None else (200, *value))

    def do_PUT(self):
        value = [self.rfile.read(int(self.headers["Content-Length"]))]
        self.answer(200 if VALUES.setdefault(self.key(), value) is value else 400)

    def do_DELETE(self):
        self.answer(404 if VALUES.pop(self.key(), None) is None else 200)


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), WithoutExpiry).serve_forever()
