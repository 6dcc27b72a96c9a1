"""What a customer pays, in cents."""

FREE_DELIVERY_FROM = 5000
DELIVERY = 490


def subtotal(items):
    return sum(price * quantity for price, quantity in items)


def delivery(cents):
    return 0 if cents > FREE_DELIVERY_FROM else DELIVERY


def total(items):
    return subtotal(items) + delivery(subtotal(items))
