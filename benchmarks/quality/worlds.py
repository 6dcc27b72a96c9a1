"""Small worlds of made-up facts, with tools to look them up and questions that take one to four dependent calls.

No answer can be guessed. As in real tools, a wrong key raises a bare KeyError, a question names a person where a tool
wants an id, one tool in each world returns a whole record, and one is of no use.
"""

import random
from dataclasses import dataclass

from patternry import Tool
from patternry.evals import Case

ROWS = 30
_FIRST = ["Ada", "Bram", "Cleo", "Dag", "Edda", "Finn", "Greta", "Hugo", "Ines", "Jonas", "Kaia", "Lev", "Mira", "Nils"]
_STARTS = ["Ash", "Bel", "Cor", "Dun", "Elm", "Fen", "Gar", "Hal", "Kes", "Lin", "Mor", "Pen", "Ros", "Tar", "Wil"]
_ENDS = ["by", "ford", "wick", "mere", "ton", "dale", "stead", "more"]


def place(draw):
    return draw.choice(_STARTS) + draw.choice(_ENDS)


def person(draw):
    return f"{draw.choice(_FIRST)} {place(draw)}"


def number(draw):
    return draw.randrange(120, 990)


def code(prefix):
    return lambda draw: f"{prefix}{draw.randrange(1000, 10_000)}"


def distinct(make, draw, count=ROWS):
    values = {}
    while len(values) < count:
        values[make(draw)] = None
    return list(values)


@dataclass(frozen=True)
class Link:
    """A tool that leads from one kind of thing to the next."""

    signature: str
    description: str
    gives: object
    question: str
    """Asks for what it gives."""
    phrase: str = ""
    """Stands for what it gives, inside a longer question."""
    given: str = "{}"
    """How a question names the argument, when it starts here."""
    record: tuple[str, str] | None = None
    """The field that holds what it gives, and another field."""

    def tool(self, table, draw):
        name, argument = self.signature.removesuffix(")").split("(")
        if self.record:
            wanted, other = self.record
            table = {key: {other: draw.randrange(2, 90), wanted: value} for key, value in table.items()}

        def look_up(**arguments):
            return table[arguments[argument]]

        parameters = {"type": "object", "properties": {argument: {"type": "string"}}, "required": [argument]}
        return Tool(name=name, description=self.description, parameters=parameters, function=look_up, read_only=True)


class World:
    def __init__(self, name, first, links, useless):
        self.name, self.links = name, links
        draw = random.Random(name)
        self.columns = [distinct(make, draw) for make in (first, *(link.gives for link in links))]
        tables = [dict(zip(*self.columns[at : at + 2], strict=True)) for at in range(len(links))]
        self.tools = [link.tool(table, draw) for link, table in zip(links, tables, strict=True)]
        self.tools.append(useless.tool({key: useless.gives(draw) for key in self.columns[1]}, draw))
        draw.shuffle(self.tools)

    def cases(self, calls, count):
        """They start at each link in turn. A larger count contains the smaller."""
        starts = len(self.links) - calls + 1
        return [self._case((row + len(self.name)) % starts, calls, row) for row in range(min(count, ROWS))]

    def _case(self, start, calls, row):
        *between, last = path = self.links[start : start + calls]
        subject = path[0].given.format(self.columns[start][row])
        for link in between:
            subject = link.phrase.format(subject)
        return Case(last.question.format(subject), str(self.columns[start + calls][row]), f"{self.name}-{calls}-{row}")


# fmt: off
DEVELOPMENT = [
    World("shop", person, [
        Link("find_customer(name)", "The customer id of a person.", code("C"), "What is the customer id of {}?", "{}"),
        Link("latest_order(customer_id)", "A customer's latest order number.", code("ORD-"),
             "What is the number of the latest order of {}?", "the latest order of {}", "customer {}"),
        Link("get_order(order_number)", "An order's item count and warehouse.", place,
             "Which warehouse ships {}?", "the warehouse that ships {}", "order {}", ("warehouse", "items")),
        Link("warehouse_manager(warehouse)", "Who manages a warehouse.", person,
             "Who manages {}?", given="the {} warehouse"),
    ], Link("loyalty_points(customer_id)", "A customer's loyalty points.", number, "")),
    World("library", code("BK"), [
        Link("get_loan(book_id)", "Who has borrowed a book, and the days left.", person,
             "Who has borrowed {}?", "the person who borrowed {}", "book {}", ("borrower", "days_left")),
        Link("card_number(member_name)", "A member's library card number.", code("L-"),
             "What is the card number of {}?", "{}"),
        Link("home_branch(card)", "The branch at which a card is registered.", place,
             "At which branch is {} registered?", "the home branch of {}", "card {}"),
        Link("seat_count(branch)", "The number of seats in a branch.", number,
             "How many seats are there in {}?", given="the {} branch"),
    ], Link("unpaid_fines(member_name)", "A member's unpaid fines, in cents.", number, "")),
    World("clinic", person, [
        Link("doctor_of(patient)", "The name of a patient's doctor.", person, "Who is the doctor of {}?",
             "the doctor of {}"),
        Link("staff_id(name)", "Look up a staff id by name.", code("S"), "What is the staff id of {}?", "{}"),
        Link("ward_of(staff_id)", "The ward on which a member of staff works.", place,
             "On which ward does {} work?", "the ward where {} works", "staff member {}"),
        Link("ward_details(ward)", "A ward's floor and phone extension.", number,
             "What is the phone extension of {}?", given="{} ward", record=("extension", "floor")),
    ], Link("pager(name)", "A doctor's pager number.", number, "")),
]
REPORTED = [
    World("airline", person, [
        Link("booking_reference(passenger)", "A passenger's booking reference.", code("PNR"),
             "What is the booking reference of {}?", "{}"),
        Link("flight_of(reference)", "The flight number on a booking.", code("ZX"),
             "Which flight is {} on?", "the flight that {} is on", "booking {}"),
        Link("flight_details(flight)", "A flight's gate and captain.", person,
             "Who is the captain of {}?", "the captain of {}", "flight {}", ("captain", "gate")),
        Link("home_base(pilot)", "The town in which a pilot is based.", place, "In which town is {} based?"),
    ], Link("baggage_allowance(reference)", "The baggage allowance on a booking.", number, "")),
    World("university", code("MOD"), [
        Link("lecturer(module)", "Who teaches a module.", person, "Who teaches {}?", "the lecturer of {}", "module {}"),
        Link("employee_number(full_name)", "Find an employee's number from their name.", code("E"),
             "What is the employee number of {}?", "{}"),
        Link("office_building(employee_number)", "The building in which an employee has an office.", place,
             "In which building is the office of {}?", "the building where {} has an office", "employee {}"),
        Link("building_info(building)", "A building's storeys and caretaker.", person,
             "Who is the caretaker of {}?", given="the {} building", record=("caretaker", "storeys")),
    ], Link("papers_published(full_name)", "How many papers a lecturer has published.", number, "")),
    World("garage", code("KV-"), [
        Link("get_vehicle(plate)", "A vehicle's age and owner.", person,
             "Who owns {}?", "the owner of {}", "the car {}", ("owner", "age")),
        Link("policy_id(holder)", "The id of a person's insurance policy.", code("POL"),
             "What is the policy id of {}?", "{}"),
        Link("insurer(policy_id)", "The company behind a policy.", place,
             "Which company insures {}?", "the company that insures {}", "policy {}"),
        Link("claim_fee(company)", "What an insurer charges for a claim, in euros.", number,
             "What is the claim fee at {}?", given="the insurer {}"),
    ], Link("parking_permit(holder)", "A person's parking permit number.", number, "")),
]
# fmt: on
