"""`searchable` on the Berkeley Function Calling Leaderboard v4: python benchmarks/tool_search.py"""

import json
import zlib
from pathlib import Path

from patternry import ReAct
from patternry.testing import ScriptedModel, call
from patternry.tools import from_schema, searchable

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "bfcl"


def rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line.strip()]


def read(folder):
    """One tool for each name, as it is first defined, and each case's question with the names of its right tools."""
    tools, cases = {}, []
    for path in sorted(folder.glob("*.json")):
        answers = {row["id"]: row["ground_truth"] for row in rows(folder / "possible_answer" / path.name)}
        for case in rows(path):
            tools = {definition["name"]: definition for definition in case["function"]} | tools
            cases.append((case["question"][0][-1]["content"], {name for made in answers[case["id"]] for name in made}))
    return [from_schema(definition, dict) for definition in tools.values()], cases


def was_tuned_on(right):
    """The ranking's settings were chosen on these cases. The split is by tool, since cases repeat across the files."""
    return zlib.crc32(min(right).encode()) % 3 == 0


def first_request(tools):
    return ReAct(tools, model=ScriptedModel(["Hello."])).run("Hello?").usage.input_tokens


def hits(tools, cases):
    """In how many cases a search with the question has the model offered a right tool, among five."""
    model = ScriptedModel(lambda r: call("find_tools", query=r.messages[0].text) if len(r.messages) == 1 else "Done.")
    agent, count = ReAct(searchable(tools, results=5), model=model), 0
    for question, right in cases:
        agent.run(question)
        count += any(offered.name in right for offered in model.requests[-1].tools)
    return count


if __name__ == "__main__":
    tools, cases = read(DATA)
    print(f"{len(tools)} tools. The first request has {first_request(tools)} tokens with all of them listed,")
    print(f"and {first_request(searchable(tools))} with searchable.")
    for name, part in {"Held out": [case for case in cases if not was_tuned_on(case[1])], "All": cases}.items():
        found = hits(tools, part)
        print(f"{name}: a right tool is in the top five for {found} of {len(part)}, {found / len(part):.1%}")
