"""What `HttpServer` does as a connection ends."""

import asyncio
import socket
import time

import pytest
from aiohttp import web

from wherry.pki import tls
from wherry.pki.keyring import Keyring
from wherry.wire.http import HttpServer


@pytest.mark.waits
async def test_a_reader_that_stalls_gets_the_end_of_a_reply_that_closes_its_connection():
    body = bytes(2**18)

    async def answer(_):
        return web.Response(body=body)

    def read_late(port):
        with socket.socket() as plain:
            plain.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            plain.connect(("127.0.0.1", port))
            with tls.unverified().wrap_socket(plain) as connection, connection.makefile("rb") as reply:
                connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
                time.sleep(1.3)  # The stall is what is tested.
                return reply.read()

    issued = Keyring().authority().for_server("test", ["localhost"])
    listener, server = socket.create_server(("127.0.0.1", 0)), HttpServer(answer)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
    await server.listen(listener, tls.for_server(issued.certificate, issued.key))
    try:
        assert (await asyncio.to_thread(read_late, listener.getsockname()[1])).endswith(body)
    finally:
        await server.close()
