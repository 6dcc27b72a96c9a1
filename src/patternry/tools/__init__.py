"""The toolbox. Each entry works as it is, `tools=[files]`, or called with settings, `tools=[files(read_only=True)]`.

No module here shares a name with an entry: importing it would replace the entry.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from patternry.tools.naming import HOMES

if TYPE_CHECKING:
    from patternry.tools.arithmetic import calculator
    from patternry.tools.definitions import from_schema
    from patternry.tools.doc_search import docs
    from patternry.tools.file_tools import files
    from patternry.tools.mcp_client import mcp, stay_connected
    from patternry.tools.memories import Memories, Memory
    from patternry.tools.memory_tools import memory
    from patternry.tools.sandbox import Sandbox, code
    from patternry.tools.skill_tools import skills
    from patternry.tools.thinking import think
    from patternry.tools.time_of_day import clock
    from patternry.tools.tool_search import searchable
    from patternry.tools.web_tools import web

__all__ = [
    "Memories",
    "Memory",
    "Sandbox",
    "calculator",
    "clock",
    "code",
    "docs",
    "files",
    "from_schema",
    "mcp",
    "memory",
    "searchable",
    "skills",
    "stay_connected",
    "think",
    "web",
]

if not TYPE_CHECKING:  # a checker that saw it would accept any misspelt name

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'patternry.tools' has no attribute {name!r}")
        homes = HOMES | {"Sandbox": HOMES["code"], "from_schema": "patternry.tools.definitions"}
        homes |= dict.fromkeys(("Memories", "Memory"), "patternry.tools.memories")
        homes |= {"searchable": "patternry.tools.tool_search", "stay_connected": HOMES["mcp"]}
        return getattr(import_module(homes[name]), name)

    def __dir__() -> list[str]:
        return list(__all__)
