"""Cases from public data sets in ../shared/data. Every fourth row is for development, and the rest are reported."""

import ast
import gzip
import json
import sys
from pathlib import Path

from patternry.evals import Case
from patternry.patterns.planning.sources import Source, most_relevant

DATA = Path(__file__).resolve().parents[3] / "shared" / "data"


def rows(name, development, count):
    path = DATA / name
    if not path.is_file():
        sys.exit(f"The data set {name} is not in ../shared/data. Name only the suites that do not need it.")
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [(at, json.loads(line)) for at, line in enumerate(file) if (at % 4 == 0) == development][:count]


def gsm8k(development, count):
    found = rows("gsm8k/test.jsonl", development, count)
    return [Case(row["question"], row["answer"].rpartition("#### ")[2], f"gsm8k-{at}") for at, row in found]


def hotpotqa(development, count):
    """The cases, and all their paragraphs as one collection."""
    found = rows("hotpotqa/distractor.jsonl", development, count)
    pages = [
        {"title": title, "text": "".join(sentences)}
        for _, row in rows("hotpotqa/distractor.jsonl", development, None)
        for title, sentences in zip(row["context"]["title"], row["context"]["sentences"], strict=True)
    ]
    return [Case(row["question"], row["answer"], f"hotpotqa-{at}") for at, row in found], pages


def humaneval(development, count):
    """The cases, and for each task the first half of its asserts. An agent may run those; all of them score it."""
    cases, visible = [], {}
    for _, row in rows("humaneval/HumanEval.jsonl.gz", development, count):
        task = f"{row['prompt'].strip()}\n\n# Reply with only this function and its imports, without the docstring."
        (check,) = (node for node in ast.parse(row["test"]).body if isinstance(node, ast.FunctionDef))
        asserts = [ast.unparse(node.test) for node in check.body if isinstance(node, ast.Assert)]
        calls = [f"assert {test}".replace("candidate", row["entry_point"]) for test in asserts if "candidate" in test]
        visible[task] = calls[: min((len(calls) + 1) // 2, 4)]
        cases.append(Case(task, row["test"], row["task_id"], row={"entry_point": row["entry_point"]}))
    return cases, visible


def searcher(pages, most):
    sources = [Source(title=page["title"], url="", text=page["text"]) for page in pages]

    def search(query: str) -> list[dict[str, str]]:
        """Search the encyclopedia."""
        return [{"title": source.title, "text": source.text} for source in most_relevant(sources, query, most)]

    return search
