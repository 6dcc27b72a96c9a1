from patternry import Direct, Price, ReAct
from patternry.testing import ScriptedModel, call


def doubles(count):
    return [(f"Double {n}", str(2 * n)) for n in range(count)]


def number_in(request):
    return int(next(m.text for m in request.messages if m.role == "user").split()[1])


def solver(is_right=lambda n: True, *, price=None, name="scripted"):
    """An agent that doubles the numbers for which `is_right`."""

    def respond(request):
        return str(2 * n if is_right(n := number_in(request)) else -1)

    return Direct(model=ScriptedModel(respond, name=name, price=price and Price(input=price, output=price)))


def reckoner(is_right=lambda n: True):
    """Like `solver`, with a calculator. For 11 it writes a sum that is too long for a brief trace."""

    def respond(request):
        n = number_in(request)
        if request.messages[-1].role == "user":
            return call("calculator", expression=f"2*{n}" + " " * 1600 * (n == 11))
        return str(2 * n if is_right(n) else -1)

    return ReAct(tools=["calculator"], model=ScriptedModel(respond))
