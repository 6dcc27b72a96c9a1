import unittest

from stock import can_supply


class CanSupply(unittest.TestCase):
    def test_what_is_on_the_shelf_can_be_supplied(self):
        self.assertTrue(can_supply({"bell": 3}, {"bell": 2}))

    def test_a_part_that_was_never_stocked_cannot(self):
        self.assertFalse(can_supply({"bell": 3}, {"lamp": 1}))
