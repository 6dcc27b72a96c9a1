"""The certificate authorities that are trusted."""

from __future__ import annotations

import os
import ssl
import sys
from contextlib import suppress
from functools import lru_cache

# Where Red Hat and SUSE keep their CAs. A Python that was built elsewhere, as uv's is, may not look there.
_BUNDLES = ("/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/ssl/ca-bundle.pem")


def tls_context() -> ssl.SSLContext:
    return _context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@lru_cache(maxsize=8)
def _context(file: str | None, folder: str | None) -> ssl.SSLContext:
    if file or folder:
        return ssl.create_default_context()  # OpenSSL reads those variables itself
    if sys.platform not in ("darwin", "win32"):
        context = ssl.create_default_context()
        if not ssl.get_default_verify_paths().cafile:
            for bundle in _BUNDLES:
                with suppress(OSError):
                    context.load_verify_locations(bundle)
        return context
    import truststore

    return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
