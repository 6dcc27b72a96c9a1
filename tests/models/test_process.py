"""The HTTP client's native thread, when the process ends or forks."""

import os
import subprocess
import sys
import time

from patternry.testing import FakeProvider

ENDS_DURING_A_HAND_OVER = """
import asyncio, sys, time
from patternry import Direct

async def main():
    loop = asyncio.get_running_loop()
    wake = loop._write_to_self
    loop._write_to_self = lambda: (wake(), time.sleep(0.3))  # as on a busy machine
    print((await Direct(model="openai:fake").arun("Go")).text)

class SlowToEnd:
    def __del__(self, sleep=time.sleep):
        sleep(0.6)

sys.last = SlowToEnd()
asyncio.run(main())
"""

FORKS = """
import os, sys
from patternry import Direct, PatternryError

agent = Direct(model="openai:fake")
agent.run("Go")
if not os.fork():
    try:
        agent.run("Go")
    except PatternryError as error:
        print(error)
    sys.exit()
sys.exit(os.wait()[1])
"""


def run(program):
    with FakeProvider(lambda _: time.sleep(0.1) or "answer") as provider:
        env = os.environ | {"OPENAI_BASE_URL": provider.url}
        return subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True, timeout=120)


def test_a_process_that_ends_right_after_a_reply_does_not_abort():
    done = run(ENDS_DURING_A_HAND_OVER)
    assert (done.returncode, done.stdout, done.stderr) == (0, "answer\n", "")


def test_a_forked_child_is_told_to_spawn_instead():
    done = run(FORKS)
    assert done.returncode == 0 and "spawn" in done.stdout
