"""Input tokens for 50 lookups and a sum, by CodeAct and by ReAct, with scripted replies."""

from patternry import CodeAct, ReAct
from patternry.testing import ScriptedModel, call

ORDERS = range(1, 51)
TASK = "What do orders 1 to 50 come to, in cents?"


def find_order(number: int) -> dict[str, int | str]:
    """Look up an order, with its price in cents."""
    return {"number": number, "customer": f"Customer {number}", "state": "delivered", "cents": 995 + 37 * number}


def input_tokens() -> dict[str, int]:
    total = sum(int(find_order(number)["cents"]) for number in ORDERS)
    calls = [call("find_order", number=number) for number in ORDERS]
    code = "```python\nprint(sum(find_order(n)['cents'] for n in range(1, 51)))\n```"
    agents = {
        "code-act": CodeAct([find_order], model=ScriptedModel([code, lambda request: request.messages[-1].text])),
        "react, a call a step": ReAct([find_order], 51, model=ScriptedModel([*calls, str(total)])),
        "react, all calls at once": ReAct([find_order], model=ScriptedModel([calls, str(total)])),
    }
    results = {name: agent.run(TASK) for name, agent in agents.items()}
    assert all(str(total) in result.text and result.usage.tool_calls == 50 for result in results.values())
    return {name: result.usage.input_tokens for name, result in results.items()}


if __name__ == "__main__":
    for name, tokens in input_tokens().items():
        print(f"{name}: {tokens:,}")
