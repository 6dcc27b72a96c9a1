"""Scripted agents whose runs show every drawing. `pace` is the seconds that a typical call takes."""

import asyncio
import zlib

from patternry import LATS, STORM, Direct, LLMCompiler, Price, ReAct, Review, Supervisor, tool
from patternry.testing import ScriptedModel, call

TASKS = {
    "quoter": "Quote a new drivetrain for a touring bike, fitted and delivered to Leeds",
    "solver": "Make 24 from the numbers 4, 9, 10 and 13",
    "workshop": "Write the notice for our winter service offer",
    "reviewed": "Write the returns policy for the shop's website",
    "researcher": "Waxing a bicycle chain",
    "buyer": "We are low on chains. Order enough for March.",
}
PLAN = """\
1. price(part="11-speed chain")
2. price(part="11-34 cassette")
3. labour(job="fit a drivetrain")
4. delivery(city="Leeds")
5. total(amounts=[$1, $2, $3])
6. total(amounts=[$5, $4])
7. join()"""
QUOTE = "The drivetrain comes to £146: £28 for the chain, £64 for the cassette, £45 to fit them and £9 for delivery."
GUIDES = [
    ("Preparing a chain", "Factory grease keeps wax from bonding, so a new chain is degreased in two baths first."),
    ("Wax and wear", "Wax sets hard and picks up little grit, which slows the wear of pins and rollers."),
    ("Riding in the rain", "Wax gives bare steel little cover, so a wet chain should be dried soon after a ride."),
]


def agents(pace=0.0):
    async def pause(about, scale=1.0):
        await asyncio.sleep(pace * scale * (0.5 + zlib.crc32(about.encode()) % 100 / 100))

    def scripted(*rules):
        """The reply of the first rule whose words are in the request. A list gives its replies in turn."""
        turns = {}

        async def respond(request):
            heard = "\n".join(message.text for message in request.messages)
            words, reply = next(rule for rule in rules if rule[0] in heard)
            if isinstance(reply, list):
                turns[words] = turns.get(words, -1) + 1
                reply = reply[turns[words] % len(reply)]
            await pause(str(reply))
            return reply

        return ScriptedModel(respond, price=Price(input=3, output=15))

    async def price(part: str) -> int:
        """The price of a part."""
        await pause(part)
        return 28 if "chain" in part else 64

    async def labour(job: str) -> int:
        """The price of a job."""
        await pause(job, 0.8)
        return 45

    async def delivery(city: str) -> int:
        """The price of delivery."""
        await pause(city, 1.6)
        return 9

    async def total(amounts: list[int]) -> int:
        """Add amounts."""
        await pause("total", 0.2)
        return sum(amounts)

    async def search(query: str) -> list[dict[str, str]]:
        """Search the guides."""
        await pause(query, 0.5)
        return [
            {"title": title, "url": f"https://example.com/guides/{n}", "text": text}
            for n, (title, text) in enumerate(GUIDES, 1)
        ]

    @tool(approval=True)
    def order(part: str, quantity: int, note: str) -> str:
        """Order a part from the supplier."""
        return f"Ordered {quantity} of {part}."

    solver = scripted(
        ("Check the answer", {"feedback": "It uses each number once.", "verdict": "correct"}),
        ("left: 4, 6)\n\nHow likely", {"score": 10}),
        ("left: 4, 4, 10)\n\nHow likely", {"score": 8}),
        ("left: 6, 9, 13)\n\nHow likely", {"score": 5}),
        ("How likely", {"score": 2}),
        ("left: 4, 6)", {"answer": "(13 - 9) * (10 - 4)"}),
        (
            "left: 4, 4, 10)",
            [
                {"thought": step}
                for step in ("4 + 4 = 8 (left: 8, 10)", "10 - 4 = 6 (left: 4, 6)", "4 * 4 = 16 (left: 10, 16)")
            ],
        ),
        (
            "",
            [
                {"thought": step}
                for step in (
                    "10 - 4 = 6 (left: 6, 9, 13)",
                    "13 - 9 = 4 (left: 4, 4, 10)",
                    "4 + 9 = 13 (left: 10, 13, 13)",
                )
            ],
        ),
    )
    notice = "Winter service, £49 until 28 February: brakes, gears and a waxed chain. Back on the road in two days."
    supervisor = scripted(
        ("from writer", f"ANSWER: {notice}"),
        (
            "from mechanic",
            "SELECTED: writer\nTASK: Write two sentences from the mechanic's facts.\nREASONING: The facts are in.",
        ),
        (
            "",
            "SELECTED: mechanic\nTASK: What is in the winter service, and at what price?\nREASONING: Facts first.",
        ),
    )
    members = [
        Direct(
            name="mechanic",
            model=scripted(("", "Brakes, gears and a waxed chain, in two days. It is £49 until 28 February.")),
        ),
        Direct(name="writer", model=scripted(("", notice))),
    ]
    findings = (
        "BLOCKER | completeness | first sentence | It gives no time limit for a return | State the number of days\n"
        "SUGGESTION | tone | last sentence | 'No exceptions' sounds hostile | Say whom to ask instead\nVERDICT: REVISE"
    )
    review = scripted(
        ("<work>\nUnused parts can be returned within", "VERDICT: APPROVE"),
        ("<work>", findings),
        (
            "Now do the task again",
            "Unused parts can be returned within 30 days for a full refund. If in doubt, ask at the desk.",
        ),
        ("F1: ", "ADDRESSED: F1 | I will give a limit of 30 days."),
        ("A reviewer sent", call("read_file", path="TASK_CONTEXT.md")),
        ("", "Unused parts can be returned. No exceptions."),
    )
    storm = scripted(
        ("section headings", {"sections": ["How it is done", "When it pays"]}),
        ("Ask one short", {"question": "What does it take?", "query": "chain wax"}),
        ("Answer briefly", "A clean chain, and care after rain."),
        (
            'section "How it is done"',
            "A new chain is degreased twice, since factory grease keeps the wax from bonding [1].",
        ),
        (
            'section "When it pays"',
            "Hard wax picks up little grit, so the chain wears slowly [2]. It needs drying after rain [3].",
        ),
        ("", "Waxing takes some preparation [1] and repays it with slower wear [2], most of all in dry weather."),
    )
    buyer = scripted(
        ("Ordered", "Twelve chains are on order."),
        ("denied", "Nothing was ordered."),
        ("", call("order", part="11-speed chain", quantity=12, note="Deliver to the back door, before 1 March.")),
    )
    quoter = scripted(("These calls were made", QUOTE), ("", PLAN))
    made = [
        LLMCompiler(
            [price, labour, delivery, total],
            name="quoter",
            model=quoter,
            description="Prices a job, with its look-ups in parallel.",
        ),
        LATS(name="solver", model=solver, description="Searches a tree of steps."),
        Supervisor(members, name="workshop", model=supervisor, description="Directs a mechanic and a writer."),
        Review(name="reviewed", model=review, description="Revises until a critic finds no fault."),
        STORM(
            [search],
            ["practitioner", "critic"],
            turns=1,
            name="researcher",
            model=storm,
            description="Writes a report with sources.",
        ),
        ReAct([order], name="buyer", model=buyer, description="Orders parts, with your approval."),
    ]
    return {agent.name: agent for agent in made}
