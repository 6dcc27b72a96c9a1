import os

import pytest

_PROVIDER_VARIABLES = ("OPENAI_", "ANTHROPIC_", "GEMINI_", "GOOGLE_API", "AZURE_OPENAI_", "OPENROUTER_", "OLLAMA_")


@pytest.fixture(autouse=True)
def _no_real_providers(monkeypatch):
    """A developer's own keys must never be spent by a test."""
    for name in list(os.environ):
        if name.startswith(_PROVIDER_VARIABLES) or name == "PATTERNRY_MODEL":
            monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def _no_default_weights(monkeypatch):
    """They are a download of 6 GB."""
    monkeypatch.setattr(
        "patternry.models.local.server.default_weights", lambda _: pytest.fail("Give this test's agents a model.")
    )


def _fail_skip_in_ci(report):
    if report.skipped and os.environ.get("PATTERNRY_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"A skip is a failure in CI: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_skip_in_ci((yield))
