from patternry import LLMCompiler, ReAct
from patternry.testing import ScriptedModel, call
from patternry.tools import calculator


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
