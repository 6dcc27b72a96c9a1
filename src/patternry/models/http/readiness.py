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

if sys.platform == "linux":
    _ONCE = select.EPOLLIN | select.EPOLLONESHOT
    _WATCHES: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, weakref.ref[_Watch]] = weakref.WeakKeyDictionary()

    class _Watch:
        """Only its loop holds it, so its epoll closes when the loop does."""

        def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
            self.epoll = select.epoll()
            self.waiting: dict[int, asyncio.Future[None]] = {}
            loop.add_reader(self.epoll.fileno(), self._wake)
            _WATCHES[loop] = weakref.ref(self)

        def _wake(self) -> None:
            for descriptor, _ in self.epoll.poll(0, 64):
                if (waiter := self.waiting.get(descriptor)) and not waiter.done():
                    waiter.set_result(None)

    async def receive(source: socket.socket) -> bytes:
        """Other tasks always get a turn first, so a server that never pauses holds up no other run."""
        loop, descriptor = asyncio.get_running_loop(), source.fileno()
        watch = (loop in _WATCHES and _WATCHES[loop]()) or _Watch(loop)
        while True:
            try:
                watch.epoll.modify(descriptor, _ONCE)
            except FileNotFoundError:
                watch.epoll.register(descriptor, _ONCE)
            watch.waiting[descriptor] = waiter = loop.create_future()
            try:
                await waiter
                return source.recv(_CHUNK)
            except BlockingIOError:  # the news was of an earlier socket with this number
                continue
            finally:
                del watch.waiting[descriptor]

else:

    async def receive(source: socket.socket) -> bytes:
        await asyncio.sleep(0)
        return await asyncio.get_running_loop().sock_recv(source, _CHUNK)
