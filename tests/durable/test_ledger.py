"""Random reads and writes on a small ledger, with timeouts and real kills, through each pattern that calls tools."""

import itertools
import multiprocessing
import os
import re
import signal
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from patternry import ToolContext, replay, tool
from patternry.testing import call
from tests.patterns.callers import CALLERS, RELEASED_CALLERS, caller

BALANCE = call("balance")
quick = st.just(BALANCE) | st.builds(lambda cents: call("deposit", cents=cents), st.sampled_from([1, 10]))
slow = st.builds(lambda invoice: call("pay", invoice=invoice), st.sampled_from("ab"))
turn = st.builds(list.__add__, st.lists(quick, max_size=4), st.lists(slow, max_size=1)).filter(bool)


def query(folder, sql, *values):
    with closing(sqlite3.connect(folder / "ledger.db", timeout=60)) as ledger, ledger:
        ledger.execute("pragma synchronous = off")
        return ledger.execute(sql, values).fetchall()


def clerk(pattern, turns, once, folder, kill_at=None):
    moments = itertools.count()

    def maybe_die():
        if next(moments) == kill_at:
            os.kill(os.getpid(), signal.SIGKILL)

    def enter(context, invoice, cents):
        maybe_die()
        query(folder, "insert or ignore into entries values (?, ?, ?)", context.idempotency_key, invoice, cents)
        maybe_die()

    def balance() -> str:
        maybe_die()
        return f"<{query(folder, 'select total(cents) from entries')[0][0]:.0f}>"

    def deposit(cents: int, context: ToolContext) -> str:
        enter(context, None, cents)
        return "Deposited."

    def pay(invoice: str, context: ToolContext) -> None:
        """The bank takes it, and never answers. So each later call for this invoice is a retry."""
        enter(context, invoice, 0)
        time.sleep(60)

    writes = {"read_only": False, "once": once}
    return caller(pattern, [balance, tool(deposit, **writes), tool(pay, timeout=0.05, **writes)], turns)


def work(pattern, turns, once, folder, kill_at):
    agent = clerk(pattern, turns, once, folder, kill_at)
    result = agent.run("Keep the books", store=folder / "runs.db", run_id="run", approve=lambda r: r.interrupted)
    assert result.status == "done"


HARD = {"turns": [[BALANCE, call("deposit", cents=1), BALANCE, call("pay", invoice="a")]] * 3, "kills": [2, 5, 4]}


@pytest.mark.parametrize("pattern", CALLERS if "LEDGER_EXAMPLES" in os.environ else RELEASED_CALLERS)
@settings(max_examples=int(os.environ.get("LEDGER_EXAMPLES", 12)), deadline=None, database=None)
@given(turns=st.lists(turn, min_size=1, max_size=5), once=st.booleans(), kills=st.lists(st.integers(0, 7), max_size=3))
@example(**HARD, once=True)
def test_the_model_sees_the_true_state_and_nothing_is_paid_twice(pattern, turns, once, kills):
    check_ledger(pattern, turns, once, kills)


def test_so_it_is_with_code():
    """Its random examples are slow, and run when LEDGER_EXAMPLES is set."""
    check_ledger("code-act", **HARD, once=True)


def check_ledger(pattern, turns, once, kills):
    processes = multiprocessing.get_context("forkserver")
    processes.set_forkserver_preload([__name__, "patternry.stores.sqlite", "pytest"])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        query(folder, "create table entries (key primary key, invoice, cents)")
        for kill_at in [*kills, None]:
            process = processes.Process(target=work, args=(pattern, turns, once, folder, kill_at))
            process.start()
            process.join()
            assert process.exitcode in (0, -signal.SIGKILL)
        result = replay(clerk(pattern, turns, once, folder), "run", store=folder / "runs.db")

        calls = [made for turn in turns for made in turn]
        totals = list(itertools.accumulate(made.arguments.get("cents", 0) for made in calls))
        true = [total for made, total in zip(calls, totals, strict=True) if made == BALANCE]
        assert [int(cents) for cents in re.findall(r"<(\d+)>", result.text)] == true
        assert query(folder, "select total(cents) from entries") == [(totals[-1],)]
        assert not query(folder, "select invoice from entries where invoice not null group by 1 having count(*) > 1")
