"""The two routes by which messages travel, each as one stream.

The Fleet API takes a dozen requests for a message, is polled, hashes and holds every site's model, and drops an upload
on a slow line.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import ExitStack, suppress
from http import HTTPStatus
from tempfile import SpooledTemporaryFile

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse

from fedlnl.transport.fleet import HOLD_SECONDS, NEXT_PATH
from fedlnl.transport.packing import Parts, in_pieces
from fedlnl.transport.superlink import HostedSuperLink

_MOST_BYTES_IN_MEMORY = 2**20


class Exchange:
    def __init__(self, link: HostedSuperLink) -> None:
        self._link, self._pushed, self._alive = link, asyncio.Event(), dict[bytes, float]()
        self._is_closed = False

    async def answer(self, request: Request, key: bytes) -> Response:
        """The request is signed by an admitted site's `key`."""
        if (login := self._link.login_of(key)) is None:
            return Response(status_code=HTTPStatus.CONFLICT)
        serve = self._offer if request.url.path == NEXT_PATH else self._accept
        return await serve(request, key, login)

    def close(self) -> None:
        """Let go of the sites that are waiting."""
        self._is_closed = True
        self._link.after_push()

    async def _offer(self, request: Request, key: bytes, login: int) -> Response:
        """Hold the site's question until there is a request for it."""
        loop, received = asyncio.get_running_loop(), request.query_params.get("received", "")

        def wake() -> None:
            with suppress(RuntimeError):  # the loop has ended
                loop.call_soon_threadsafe(self._wake)

        self._link.after_push = wake
        with suppress(TimeoutError):
            async with asyncio.timeout(HOLD_SECONDS):
                while not self._is_closed:
                    if parts := self._link.next_request(login, received):
                        length = {"content-length": str(sum(map(len, parts)))}
                        return StreamingResponse(self._pieces(parts, key), headers=length)
                    await self._pushed.wait()
        return Response(status_code=HTTPStatus.NO_CONTENT)

    async def _accept(self, request: Request, key: bytes, login: int) -> Response:
        """A large reply waits on disk, so that memory does not grow with the number of sites."""
        message_id = request.query_params.get("to", "")
        with ExitStack() as closing, suppress(ClientDisconnect):
            body = closing.enter_context(SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY))
            async for piece in request.stream():  # to its end, or the site would not hear that it is late
                self._keep_alive(key)
                if self._link.wants_reply(login, message_id):
                    body.write(piece)
            if self._link.take_reply(login, message_id, body):
                closing.pop_all()
                return Response(status_code=HTTPStatus.NO_CONTENT)
        return Response(status_code=HTTPStatus.GONE)

    async def _pieces(self, parts: Parts, key: bytes) -> AsyncIterator[bytes]:
        for piece in in_pieces(parts):
            yield piece
            self._keep_alive(key)
            await asyncio.sleep(0)  # the other sites' turn

    def _wake(self) -> None:
        self._pushed.set()
        self._pushed = asyncio.Event()

    def _keep_alive(self, key: bytes) -> None:
        if time.monotonic() > self._alive.get(key, 0):
            self._alive[key] = time.monotonic() + 1
            self._link.keep_alive(key)
