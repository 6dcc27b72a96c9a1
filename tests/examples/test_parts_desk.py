"""The commands of the parts desk's README."""

from functools import partial

from patternry.testing import FakeProvider, call
from tests.support import ROOT, patternry

DESK = ROOT / "examples" / "parts_desk" / "parts_desk.py"


def echo(request):
    return " | ".join(message.text for message in request.messages if message.role == "tool")


def shell(provider, folder):
    return partial(patternry, cwd=folder, env={"OPENAI_BASE_URL": provider.url, "PATTERNRY_MODEL": "openai:fake"})


def test_a_conversation_goes_on_while_an_order_waits_and_memory_outlasts_it(tmp_path):
    uses = [call("stock", part="chain"), echo, call("remember", text="Rides a tandem."), "Noted."]
    uses += [call("order", part="tyre", quantity=2), "55 euros.", "Ordered.", call("recall", query="ride"), echo]
    desk, monday = ("--agent", f"{DESK}:desk"), ("--session", "monday", "--user", "ana")
    with FakeProvider(uses) as provider:
        run = shell(provider, tmp_path)
        said = b"How many chains are in stock?\nRemember that I ride a tandem.\n"
        assert run("chat", *desk, *monday, "--workspace", ".", stdin=said).stdout == "2 in stock\nNoted.\n"
        assert run("run", "Order 2 tyres.", *monday, "--run-id", "tyres").returncode == 3
        assert run("run", "What does a saddle cost?", *monday).stdout == "55 euros.\n"
        assert "2 in stock" in echo(provider.requests[-1]) and not (tmp_path / "orders.txt").exists()
        assert run("approve", "tyres").stdout == run("resume", "tyres").stdout == "Ordered.\n"
        assert "tandem" in run("run", "What do I ride?", *desk, "--session", "tuesday", "--user", "ana").stdout
    assert (tmp_path / "orders.txt").read_text().count("2 x tyre") == 1


def test_the_step_limit_stops_the_hurried_desk(tmp_path):
    looks = [call("price", part="saddle"), call("stock", part="saddle"), call("delivery_time", part="saddle")]
    with FakeProvider([looks, echo]) as provider:
        done = shell(provider, tmp_path)("run", "Tell me about saddles.", "--agent", f"{DESK}:hurried")
    assert (done.returncode, done.stdout) == (3, "55.00 euros each | 5 in stock | 10 days\n")
    assert "max_steps=1" in done.stderr and not provider.requests[-1].tools
