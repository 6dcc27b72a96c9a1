"""Eight processes that each send 25 turns to one session. Some are killed in mid-turn, and start again."""

import multiprocessing
import os
import signal
import sys

from patternry import ReAct, Session
from patternry.testing import ScriptedModel, call
from tests.patterns.harness import require_pairs

SENDERS, TURNS = 8, 25


def send_turns(store, sender, first, fatal):
    """It dies in turn `fatal`: in the first model call, in the tool or in the last call, by the sender's number."""

    def pass_point(point, turn):
        if turn == f"{sender}-{fatal}" and point == sender % 3:
            os.kill(os.getpid(), signal.SIGKILL)

    def echo(turn: str) -> str:
        pass_point(1, turn)
        return turn

    def respond(request):
        last = request.messages[-1]
        if not request.tools:
            return "A summary."
        pass_point(2 if last.role == "tool" else 0, last.text)
        return f"Re: {last.text}" if last.role == "tool" else call("echo", turn=last.text)

    for number in range(first, TURNS):
        turn = f"{sender}-{number}"
        agent = ReAct([echo], model=ScriptedModel(respond, window=3000))
        assert agent.run(turn, run_id=turn, session="s", store=store).text == f"Re: {turn}"


def crowd(store):
    """Run it in a process of its own, which has no threads yet and so can fork."""
    forking = multiprocessing.get_context("fork")

    def start(sender, first, fatal):
        process = forking.Process(target=send_turns, args=(store, sender, first, fatal))
        process.start()
        return process

    fatal = {sender: 3 * sender + 1 for sender in range(6)}
    processes = [start(sender, 0, fatal.get(sender)) for sender in range(SENDERS)]
    for sender, turn in fatal.items():
        processes[sender].join()
        assert processes[sender].exitcode == -signal.SIGKILL
        processes[sender] = start(sender, turn, None)
    for process in processes:
        process.join()
        assert process.exitcode == 0


def assert_whole_turns_in_one_order(store):
    session = Session("s", store)
    messages = session.messages()
    require_pairs(messages)
    order = [message.text for message in messages[::4]]
    assert [message.text for message in messages] == [
        text for turn in order for text in (turn, "", turn, f"Re: {turn}")
    ]
    for sender in range(SENDERS):
        assert [turn for turn in order if turn.startswith(f"{sender}-")] == [f"{sender}-{n}" for n in range(TURNS)]
    assert [run.status for run in session.runs()] == ["done"] * SENDERS * TURNS


if __name__ == "__main__":
    crowd(sys.argv[1])
