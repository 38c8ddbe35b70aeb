"""A loopback TCP proxy that can hold back traffic, like a stalled connection."""

import socket
import threading
from contextlib import contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from urllib.parse import urlsplit


class ForwardingHandler(BaseRequestHandler):
    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.target_port)) as target:
            threading.Thread(target=self.forward, args=(target, self.request), daemon=True).start()
            self.forward(self.request, target)

    def forward(self, source, destination):
        with suppress(OSError):
            while data := source.recv(65536):
                self.server.is_flowing.wait()
                destination.sendall(data)
            destination.shutdown(socket.SHUT_RDWR)


class StallingProxy(ThreadingTCPServer):
    """Forwards `url` to the loopback server at `target_url`."""

    daemon_threads = True

    def __init__(self, target_url):
        super().__init__(("127.0.0.1", 0), ForwardingHandler)
        target = urlsplit(target_url)
        self.target_port, self.is_flowing = target.port, threading.Event()
        self.url = target._replace(netloc=f"127.0.0.1:{self.server_address[1]}").geturl()
        self.is_flowing.set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def server_close(self):
        self.shutdown()
        super().server_close()

    @contextmanager
    def stall(self):
        self.is_flowing.clear()
        try:
            yield
        finally:
            self.is_flowing.set()
