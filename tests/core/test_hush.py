import warnings

import pytest

from patternry import LLMCompiler, ReAct
from patternry.core.hush import ignoring_warnings
from patternry.testing import ScriptedModel, call
from patternry.tools import calculator


def test_overlapping_uses_leave_the_filters_as_they_were():
    before = list(warnings.filters)
    first, second = ignoring_warnings("noisy"), ignoring_warnings("noisy")
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)  # the order in which two threads may leave
    with warnings.catch_warnings(record=True) as seen:
        warnings.warn_explicit("Unheard", UserWarning, "noisy.py", 1)
    second.__exit__(None, None, None)
    assert (seen, warnings.filters) == ([], before)


def test_other_warnings_are_still_heard():
    with pytest.warns(UserWarning, match="Mine"), ignoring_warnings("noisy"):
        warnings.warn("Mine", stacklevel=1)


def test_what_a_model_writes_raises_no_python_warning(recwarn):
    patterns = []

    def find(pattern: str) -> str:
        """Find text."""
        patterns.append(pattern)
        return "7"

    LLMCompiler([find], model=ScriptedModel([r'1. find(pattern="\d+")', "Answer: 7"])).run("Find it")
    ReAct([calculator], model=ScriptedModel([call("calculator", expression="1if 2 else 3"), "No."])).run("Add")
    assert patterns == [r"\d+"]
    assert [str(w.message) for w in recwarn if w.category in (SyntaxWarning, DeprecationWarning)] == []
