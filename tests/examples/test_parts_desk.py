"""The commands of the parts desk's README."""

from functools import partial

from patternry.testing import FakeProvider, call
from tests.support import ROOT, patternry

DESK = ROOT / "examples" / "parts_desk" / "parts_desk.py"


def echo(request):
    return " | ".join(message.text for message in request.messages if message.role == "tool")


def shell(provider, folder):
    return partial(patternry, cwd=folder, env={"OPENAI_BASE_URL": provider.url, "PATTERNRY_MODEL": "openai:fake"})


def test_an_order_waits_for_a_person_and_then_runs_once(tmp_path):
    with FakeProvider([call("order", part="chain", quantity=3), echo]) as provider:
        run = shell(provider, tmp_path)
        first = run("run", "Order 3 chains.", "--agent", f"{DESK}:desk", "--workspace", ".", "--run-id", "chains")
        assert first.returncode == 3 and not (tmp_path / "orders.txt").exists()
        assert run("approve", "chains").stdout == "Ordered 3 x chain.\n"
        assert run("resume", "chains").stdout == "Ordered 3 x chain.\n"
    assert (tmp_path / "orders.txt").read_text().count("3 x chain") == 1


def test_the_step_limit_stops_the_hurried_desk(tmp_path):
    looks = [call("price", part="saddle"), call("stock", part="saddle"), call("delivery_time", part="saddle")]
    with FakeProvider([looks, echo]) as provider:
        done = shell(provider, tmp_path)("run", "Tell me about saddles.", "--agent", f"{DESK}:hurried")
    assert (done.returncode, done.stdout) == (3, "55.00 euros each | 5 in stock | 10 days\n")
    assert "max_steps=1" in done.stderr and not provider.requests[-1].tools
