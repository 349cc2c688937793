"""A target that is written from docs/protocol.md. A test plays it, one message at a time."""

import os
import socket

from wire_protocol import (
    PATIENCE,
    Body,
    Connection,
    Message,
    Stream,
    counted,
    frame,
    preamble,
    proof,
    status,
    u32,
    u64,
)

ENGINE_ID = 7
BASE, LENGTH = 1 << 40, 4096
TCP_DEVICE = counted("tcp") + counted("") + counted(b"") + u32(0) + u64(1 << 20)


def announcement(base=BASE, length=LENGTH):
    return frame(Message.REGION, u64(base, length) + b"\0" + counted("") + b"\1" + u64(base, 0))


class Server:
    def __init__(self):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.listener.settimeout(PATIENCE)
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.connections = []
        self.control = None
        self.received = 0

    def close(self):
        self.listener.close()
        for connection in self.connections:
            connection.close()

    def accept(self):
        connection = Connection(self.listener.accept()[0])
        self.connections.append(connection)
        connection.read_preamble()
        return connection

    def take_hello(self):
        self.control = self.accept()
        self.hello = self.control.expect(Message.HELLO).rest

    def take_proof(self):
        self.take_hello()
        self.challenge = os.urandom(16)
        self.control.send(preamble(), frame(Message.CHALLENGE, self.challenge))
        return self.control.expect(Message.PROOF).bytes()

    def welcome(self, own_proof, *after, padded_to=0):
        body = counted(own_proof) + u64(ENGINE_ID, self.received) + u32(1) + TCP_DEVICE
        self.control.send(frame(Message.WELCOME, body, padded_to), *after)

    def shake_hands(self, *after, token="", padded_to=0):
        """The frames in `after` are sent together with the welcome."""
        assert self.take_proof() == proof(token, b"I", self.challenge, self.hello)
        self.welcome(proof(token, b"T", self.challenge, self.hello), *after, padded_to=padded_to)

    def expect(self, kind):
        while (message := self.control.read_frame())[0] == Message.ACK:
            continue
        assert message[0] == kind
        self.received += 1
        self.control.send(frame(Message.ACK, u64(self.received)))
        return message[1]

    def answer(self, kind):
        """Returns the rest of the request."""
        body = self.expect(kind)
        self.control.send(frame(Message.ANSWER, u64(body.u64()) + status()))
        return body

    def accept_rail(self):
        ticket = os.urandom(16)
        rail_id = self.expect(Message.OPEN_RAIL).u64()
        opened = u64(rail_id) + ticket + counted(b"") + status()
        self.control.send(frame(Message.RAIL_OPENED, opened))
        rail = self.accept()
        assert rail.expect(Message.ATTACH).raw(16) == ticket
        rail.send(u32(Stream.GREETING, 0))
        return rail


def take_request(rail):
    """Returns the type and the ranges of a stream's next request."""
    kind, count = rail.read_header()
    body = Body(rail.read(12 * count))
    return kind, [(body.u64(), body.u32()) for _ in range(count)]
