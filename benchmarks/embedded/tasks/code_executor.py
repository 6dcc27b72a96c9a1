from patternry import CodeExecutor

TASK = "```python\nprint(sum(n * n for n in range(1, 38)))\n```"


def build():
    return CodeExecutor()


def is_right(result):
    return "17575" in result.text
