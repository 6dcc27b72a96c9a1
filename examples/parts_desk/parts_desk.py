"""A bike shop's parts desk: a conversation with a memory, a step limit, and an order that needs a person's yes."""

from typing import Literal

from patternry import ReAct, ToolContext, tool
from patternry.tools import memory

Part = Literal["chain", "tyre", "brake pad", "saddle"]

STOCK = {"chain": 2, "tyre": 14, "brake pad": 0, "saddle": 5}
PRICES = {"chain": 24.5, "tyre": 38.0, "brake pad": 9.9, "saddle": 55.0}
DELIVERY_DAYS = {"chain": 2, "tyre": 3, "brake pad": 1, "saddle": 10}


@tool(read_only=True, cache=True)
def stock(part: Part) -> str:
    """How many of a part are on the shelf."""
    return f"{STOCK[part]} in stock"


@tool(read_only=True, cache=True)
def price(part: Part) -> str:
    """What one of a part costs."""
    return f"{PRICES[part]:.2f} euros each"


@tool(read_only=True, cache=True)
def delivery_time(part: Part) -> str:
    """How long the supplier takes to deliver a part."""
    return f"{DELIVERY_DAYS[part]} days"


@tool(approval=True, read_only=False)
def order(part: Part, quantity: int, context: ToolContext) -> str:
    """Order a part from the supplier."""
    if quantity < 1:
        raise ValueError("Order at least one.")
    # A real supplier would take the key too, and drop an order that comes twice.
    with (context.workspace / "orders.txt").open("a", encoding="utf-8") as orders:
        orders.write(f"{quantity} x {part} ({context.idempotency_key})\n")
    return f"Ordered {quantity} x {part}."


INSTRUCTIONS = "You run a bike shop's parts desk. Use the tools, and never guess a figure."
TOOLS = [stock, price, delivery_time, order, memory]

desk = ReAct(name="parts desk", instructions=INSTRUCTIONS, tools=TOOLS, max_steps=6)
hurried = ReAct(name="parts desk", instructions=INSTRUCTIONS, tools=TOOLS, max_steps=1)
