"""The `code` entry: model-written Python and shell, kept away from everything but the workspace."""

from patternry.tools.sandbox.outcome import Execution
from patternry.tools.sandbox.settings import Sandbox

__all__ = ["Execution", "Sandbox", "code"]

code = Sandbox()
