"""A TCP proxy on loopback that loses and delays the replies of a test's own Redis."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import Self

from tests.support.processes import RedisServer


class RedisProxy(ThreadingTCPServer):
    """Before each reply it calls `should_drop` with the bytes of the command, which Redis has run.

    On True it closes the connection. `should_drop` may also sleep, to delay the reply.
    """

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, redis: RedisServer, should_drop: Callable[[bytes], bool] = lambda _: False):
        super().__init__(("127.0.0.1", 0), _Connection)
        self.redis_port, self.should_drop, self.drop_count = redis.port, should_drop, 0
        self.url = f"redis://127.0.0.1:{self.server_address[1]}"

    def drop_next_reply(self, *markers: bytes) -> None:
        """Drop the reply to the next command that contains all `markers`."""
        initial_count = self.drop_count
        self.should_drop = lambda command: (
            self.drop_count == initial_count and all(marker in command for marker in markers)
        )

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.shutdown()
        self.server_close()


class _Connection(BaseRequestHandler):
    server: RedisProxy

    def handle(self) -> None:
        self._command = b""
        address = ("127.0.0.1", self.server.redis_port)
        with suppress(OSError), socket.create_connection(address) as upstream:
            self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            threading.Thread(target=self._forward_commands, args=[upstream], daemon=True).start()
            while reply := upstream.recv(2**16):
                command, self._command = self._command, b""
                # After NOSCRIPT the command has not run.
                if not reply.startswith(b"-NOSCRIPT") and self.server.should_drop(command):
                    self.server.drop_count += 1
                    return
                self.request.sendall(reply)

    def _forward_commands(self, upstream: socket.socket) -> None:
        with suppress(OSError):
            while data := self.request.recv(2**16):
                self._command += data
                upstream.sendall(data)
            upstream.shutdown(socket.SHUT_RDWR)
