from patternry import SelfDiscover

TASK = "Ann is taller than Bo. Bo is taller than Cy. Who is the shortest?"


def build():
    return SelfDiscover(max_modules=2)


def is_right(result):
    return "Cy" in result.text and "Ann" not in result.text
