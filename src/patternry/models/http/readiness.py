"""Waiting for a socket's next bytes.

asyncio adds a socket to its selector for each wait and removes it after, which was a tenth of a step's CPU. On Linux
each loop gets an epoll of ours, in which a socket stays, disarmed, between waits. It leaves by being closed.
"""

from __future__ import annotations

import asyncio
import select
import socket
import sys
import weakref

_CHUNK = 65_536

if sys.platform == "linux" and hasattr(select, "epoll"):  # gevent takes it away
    from select import EPOLLIN, EPOLLONESHOT, epoll

    _WATCHES: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, weakref.ref[_Watch]] = weakref.WeakKeyDictionary()

    class _Watch:
        """Only its loop holds it, not even a waiting frame that a traceback may keep. So it closes with the loop."""

        def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
            self.epoll = epoll()
            self.waiting: dict[int, asyncio.Future[None]] = {}
            loop.add_reader(self.epoll.fileno(), self._wake)
            _WATCHES[loop] = weakref.ref(self)

        def _wake(self) -> None:
            for descriptor, _ in self.epoll.poll(0, 64):
                if (waiter := self.waiting.pop(descriptor, None)) and not waiter.done():
                    waiter.set_result(None)

    def _readable(descriptor: int) -> asyncio.Future[None]:
        loop = asyncio.get_running_loop()
        watch = ((known := _WATCHES.get(loop)) and known()) or _Watch(loop)
        try:
            watch.epoll.modify(descriptor, EPOLLIN | EPOLLONESHOT)
        except FileNotFoundError:
            watch.epoll.register(descriptor, EPOLLIN | EPOLLONESHOT)
        waiter = watch.waiting[descriptor] = loop.create_future()
        return waiter

    async def receive(source: socket.socket) -> bytes:
        """Other tasks always get a turn first, so a server that never pauses holds up no other run."""
        while True:
            await _readable(source.fileno())
            try:
                return source.recv(_CHUNK)
            except BlockingIOError:  # the news was of an earlier socket with this number
                continue

else:

    async def receive(source: socket.socket) -> bytes:
        await asyncio.sleep(0)
        return await asyncio.get_running_loop().sock_recv(source, _CHUNK)
