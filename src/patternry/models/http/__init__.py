"""HTTP/1.1 for model calls: asyncio's sockets, the standard library's TLS, and llhttp's parser.

It is our own because a call must be cheap, end when its run is cancelled, and reuse connections across the event loops
that blocking callers make. docs/architecture.md says how the libraries fell short.
"""

from patternry.models.http.connection import Broken
from patternry.models.http.parsing import Response
from patternry.models.http.route import usual_proxy
from patternry.models.http.transport import Transport

__all__ = ["Broken", "Response", "Transport", "usual_proxy"]
