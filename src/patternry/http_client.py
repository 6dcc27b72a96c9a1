"""pyreqwest, made safe to load from any thread and to leave behind at exit. Adapters import it only from here."""

from __future__ import annotations

import atexit
import os
import threading
from contextlib import suppress
from importlib import import_module

__all__ = [
    "ClientBuilder",
    "ConnectError",
    "ConnectTimeoutError",
    "ProxyBuilder",
    "PyreqwestError",
    "RequestTimeoutError",
    "Response",
    "Url",
]

_HUGE_PAGES = "MIMALLOC_ALLOW_THP"


def _load() -> None:
    """Its allocator crashes later threads if the one that loaded it has ended, so the loader gets one that stays."""
    loaded = threading.Event()

    def load_and_stay() -> None:
        with suppress(Exception):  # the import below raises it again, where it can be seen
            import_module("pyreqwest.client")
        loaded.set()
        threading.Event().wait()

    chosen = _HUGE_PAGES in os.environ
    os.environ.setdefault(_HUGE_PAGES, "0")  # with them, many connections hold far more memory and are no faster
    if threading.current_thread() is threading.main_thread():
        import_module("pyreqwest.client")
    else:
        threading.Thread(target=load_and_stay, daemon=True, name="pyreqwest-loader").start()
        loaded.wait()
    if not chosen:
        del os.environ[_HUGE_PAGES]


_load()

from pyreqwest.client import ClientBuilder, SyncClientBuilder
from pyreqwest.exceptions import ConnectError, ConnectTimeoutError, PyreqwestError, RequestTimeoutError
from pyreqwest.http import Url
from pyreqwest.proxy import ProxyBuilder
from pyreqwest.response import Response


@atexit.register
def _let_its_thread_finish() -> None:
    """The process aborts if the interpreter ends while that thread is still handing over a reply.

    So one more job queues behind it: a request that is refused there before any connection, and needs no certificates.
    """
    with suppress(PyreqwestError, RuntimeError):  # a forked child has no such thread
        client = SyncClientBuilder().https_only(True).danger_accept_invalid_certs(True).no_proxy().build()
        client.get("http://127.0.0.1").build().send()
