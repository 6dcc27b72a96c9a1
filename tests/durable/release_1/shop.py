"""The tools that the agent files beside it name."""

from patternry import ToolContext, tool

LOG = []


def balance() -> str:
    """The customer's balance."""
    LOG.append("balance")
    return f"<{100 - 10 * LOG.count('credit') - 50 * LOG.count('refund')}>"


def credit() -> str:
    """Take ten off the balance."""
    LOG.append("credit")
    return "Credited."


@tool(approval=True, read_only=False)
def refund() -> str:
    """Refund fifty."""
    LOG.append("refund")
    return "Refunded."


@tool(timeout=0.05)
async def wire(context: ToolContext) -> None:
    """The bank never answers."""
    import asyncio

    LOG.append(context.idempotency_key)
    await asyncio.Event().wait()
