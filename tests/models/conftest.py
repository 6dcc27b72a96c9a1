from dataclasses import replace

import pytest

from patternry.models.vendors import VENDORS, is_vendor_host
from tests.models.vendors import APIS, Vendor


@pytest.fixture(params=APIS)
def api(request):
    return request.param


@pytest.fixture
def serve():
    """Starts servers, and stops them when the test ends."""
    started = []

    def start(api, script):
        started.append(Vendor(api, script))
        return started[-1]

    yield start
    for vendor in started:
        vendor.close()


@pytest.fixture(params=["plain", "streamed"])
def run(request):
    """Runs an agent to its result, once with plain replies and once with streamed ones."""
    if request.param == "plain":
        return lambda agent, task, **options: agent.run(task, **options)
    return lambda agent, task, **options: list(agent.stream(task, **options))[-1].result


@pytest.fixture
def as_vendor(monkeypatch):
    """Makes a test's server every vendor's own address."""

    def move_to(server):
        for name, vendor in VENDORS.items():
            if vendor.default_url:
                monkeypatch.setitem(VENDORS, name, replace(vendor, default_url=f"{server.origin}/v1"))
        is_vendor_host.cache_clear()
        return server

    yield move_to
    is_vendor_host.cache_clear()
