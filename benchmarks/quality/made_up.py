"""Generated tasks for the teams and workflows. The two sides share no subject, wording or figure."""

import random
import re

from worlds import distinct, number, person, place

from patternry.evals import Case

# A department's description, and for each of its facts a statement and two ways to ask for it.
# fmt: off
_DESKS = {
    True: {
        "prices": ("What parts cost.", [
            ("A tyre costs {} crowns.", "How much is a tyre?", "What would I pay for one tyre?"),
            ("A saddle costs {} crowns.", "What do you charge for a saddle?", "Is a saddle expensive?")]),
        "stock": ("What is in stock.", [
            ("We hold {} chains.", "How many chains do you have?", "Have you any chains left, and how many?"),
            ("We hold {} bells.", "How many bells are on the shelf?", "What is your supply of bells?")]),
        "workshop": ("Repairs and servicing.", [
            ("A full service takes {} minutes.", "How long does a full service take?", "How long to overhaul my bike?"),
            ("Truing a wheel takes {} minutes.", "How long to straighten a wheel?", "My wheel wobbles. Time to fix?")]),
        "delivery": ("Shipping orders.", [
            ("We deliver within {} km.", "How far do you deliver?", "Up to what distance will you bring an order?"),
            ("A parcel may weigh {} kg.", "How heavy may a parcel be?", "What is the most weight you can post?")]),
    },
    False: {
        "rooms": ("Bookings and room rates.", [
            ("A double room is {} euros a night.", "What is a night for two?", "How much is a double room?"),
            ("Cancelling costs {} euros.", "What do I lose if I call off my stay?", "What is the fee to cancel?")]),
        "restaurant": ("Meals and the bar.", [
            ("The tasting menu is {} euros.", "How much is the tasting menu?", "What does the chef's menu cost?"),
            ("The wine list has {} wines.", "How many wines can I choose from?", "How long is your wine list?")]),
        "spa": ("The pool, sauna and treatments.", [
            ("A massage lasts {} minutes.", "How long is a massage?", "How much time should I allow for a massage?"),
            ("The pool is {} cm deep.", "How deep is the water where I can swim?", "What is the pool's depth?")]),
        "transport": ("Parking and getting here.", [
            ("The garage has {} spaces.", "How many cars fit in your garage?", "How many parking spaces are there?"),
            ("The airport bus is number {}.", "Which bus comes from the airport?", "I land at noon. Which bus?")]),
    },
}
_SUBJECTS = {
    True: (["bakery", "library", "gym"], "is closed on", ["Ask at the front desk.", "Thank you for your patience."]),
    False: (["museum", "pharmacy", "ferry"], "reopens on", ["See you soon.", "More news will follow."]),
}
_SUMS = {
    True: [
        ("What is the sum of the squares of the numbers from 1 to {}?", lambda n: sum(k * k for k in range(n + 1))),
        ("What is the sum of the digits of 2 to the power {}?", lambda n: sum(map(int, str(2**n)))),
        ("What is the sum of the primes below {}?",
         lambda n: sum(k for k in range(2, n) if all(k % d for d in range(2, k)))),
    ],
    False: [
        ("What is the sum of the cubes of the odd numbers below {}?", lambda n: sum(k**3 for k in range(1, n, 2))),
        ("What is 7 to the power {}, modulo 100003?", lambda n: pow(7, n, 100_003)),
        ("What is the sum of the numbers below {} that contain the digit 3?",
         lambda n: sum(k for k in range(n) if "3" in str(k))),
    ],
}
_ARCHIVES = {
    True: ("lighthouse", ["was built by {person}", "stands {number} feet high"]),
    False: ("viaduct", ["was designed by {person}", "is {number} metres long"]),
}
# fmt: on
_DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]
_MOST_WORDS = 20


class HelpDesk:
    """Four departments, each of which alone knows its figures."""

    def __init__(self, development):
        self._draw = draw = random.Random(f"desk {development}")
        figures = iter(distinct(number, draw))
        self.descriptions, self.facts, self._questions = {}, {}, []
        for name, (description, facts) in _DESKS[development].items():
            self.descriptions[name], self.facts[name] = description, []
            for statement, *questions in facts:
                self.facts[name].append(statement.format(figure := str(next(figures))))
                self._questions += [(question, figure, name) for question in questions]
        draw.shuffle(self._questions)

    def cases(self, count):
        return [Case(question, [figure], question) for question, figure, _ in self._questions[:count]]

    def double_cases(self, count):
        """Each needs two departments."""
        cases = []
        for at, (question, figure, name) in enumerate(self._questions[:count]):
            others = (other for other in self._questions[at:] + self._questions if other[2] != name)
            second, its_figure, _ = next(others)
            cases.append(Case(f"{question} {second}", [figure, its_figure], question))
        return cases


def has_all(answer, expected):
    return all(re.search(rf"\b{re.escape(part)}\b", answer, re.IGNORECASE) for part in expected)


def notices(development, count):
    kinds, event, endings = _SUBJECTS[development]
    draw, cases = random.Random(f"notices {development}"), []
    for at in range(count):
        task = (
            f'Write a notice that the "{place(draw)}" {draw.choice(kinds)} {event} "{draw.choice(_DAYS)}". '
            f'Give the phone number "{draw.randrange(10_000, 99_999)}". Use at most {_MOST_WORDS} words, do not use '
            f'the word "please", and end with "{draw.choice(endings)}"'
        )
        cases.append(Case(task, "a notice that keeps the rules", f"notice-{at}"))
    return cases


def broken_rule(answer, task: str):
    *facts, banned, ending = re.findall(r'"(.+?)"', task)
    if missing := [fact for fact in facts if not has_all(answer, [fact])]:
        return f"It must mention {missing[0]}."
    if (words := len(answer.split())) > _MOST_WORDS:
        return f"It has {words} words, and may have {_MOST_WORDS}."
    if has_all(answer, [banned]):
        return f'It must not use the word "{banned}".'
    return None if answer.rstrip(' \n"*.!').endswith(ending.rstrip(".")) else f'It must end with "{ending}"'


def keeps_the_rules(answer, expected, task):
    return broken_rule(answer, task) is None


def sums(development, count):
    """Too long to work out in the head, and a few lines of code."""
    sizes = distinct(number, random.Random(f"sums {development}"), count)
    forms = [_SUMS[development][at % 3] for at in range(count)]
    return [
        Case(text.format(n), str(answer(n)), text.format(n)) for (text, answer), n in zip(forms, sizes, strict=True)
    ]


def archive(development, count):
    """Topics, each with the two facts that its report needs, and the pages that hold them."""
    kind, statements = _ARCHIVES[development]
    draw, cases, pages = random.Random(f"archive {development}"), [], []
    for town in distinct(place, random.Random(kind), count):
        facts = {"person": person(draw), "number": str(number(draw))}
        pages += [{"title": f"{town} {kind}", "text": f"The {town} {kind} {s.format(**facts)}."} for s in statements]
        cases.append(Case(f"The {town} {kind}, in brief", list(facts.values()), town))
    return cases, pages
