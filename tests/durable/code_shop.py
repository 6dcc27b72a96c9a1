"""The workshop's tools, called from loops in a model's code."""

from patternry import CodeAct
from patternry.testing import ScriptedModel
from tests.durable.workshop import invoice, order, stock, weigh

BLOCKS = [
    """\
import random, time
lot, done = f"{random.random()} at {time.time()}", []
for part in ["fork", "pads", "gold bell", "hub"]:
    done += parallel([(stock, {"part": part}), (weigh, {"part": part})])
    try:
        done.append(order(part))
    except RuntimeError as error:
        done.append(str(error))
kept = same(lot)""",
    "done += [invoice(part) for part in ['fork', 'hub']]\nprint(done, kept == lot)",
]


def same(text: str) -> str:
    """A resume that drew another lot would diverge here."""
    return text


def respond(request):
    left = BLOCKS[sum(message.role == "assistant" for message in request.messages) :]
    return f"```python\n{left[0]}\n```" if left else request.messages[-1].text


agent = CodeAct([stock, weigh, order, invoice, same], model=ScriptedModel(respond))
