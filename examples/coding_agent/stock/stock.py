"""How many of each part are on the shelf."""


def count(shelf, part):
    return shelf[part]


def can_supply(shelf, order):
    return all(count(shelf, part) >= wanted for part, wanted in order.items())
