import unittest

from cart import total


class Total(unittest.TestCase):
    def test_a_small_order_pays_for_delivery(self):
        self.assertEqual(total([(4999, 1)]), 5489)

    def test_delivery_is_free_from_50_euros(self):
        self.assertEqual(total([(2500, 2)]), 5000)
