"""pyreqwest's client, with its native thread made safe to leave behind. Adapters build their clients from here."""

from __future__ import annotations

import atexit
import os
from contextlib import suppress

__all__ = ["ClientBuilder"]

# Its allocator reads this as it loads. With huge pages, 1,000 connections hold a third more memory and are no faster.
_HUGE_PAGES = "MIMALLOC_ALLOW_THP"
_was_set = _HUGE_PAGES in os.environ
os.environ.setdefault(_HUGE_PAGES, "0")
try:
    from pyreqwest.client import ClientBuilder, SyncClientBuilder
    from pyreqwest.exceptions import PyreqwestError
finally:
    if not _was_set:
        del os.environ[_HUGE_PAGES]


@atexit.register
def _let_its_thread_finish() -> None:
    """The process aborts if the interpreter ends while that thread is still handing over a reply.

    So one more job queues behind it: a request that is refused there before any connection, and needs no certificates.
    """
    with suppress(PyreqwestError, RuntimeError):  # a forked child has no such thread
        client = SyncClientBuilder().https_only(True).danger_accept_invalid_certs(True).no_proxy().build()
        client.get("http://127.0.0.1").build().send()
