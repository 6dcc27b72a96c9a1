"""The built-in patterns, one to a file. None is imported until it is used."""

BUILT_IN = {
    "direct": "patternry.patterns.reasoning.direct:Direct",
    "react": "patternry.patterns.reasoning.react:ReAct",
}
"""Each pattern's name on the command line and in files, and where its class lives."""
