"""The toolbox against public data: python benchmarks/toolbox.py [NAME ...], with the names at the end of this file.

The data is read from ../shared/data: HumanEval (Chen et al. 2021) with the solutions that Shinn et al. 2023 recorded,
the Berkeley Function Calling Leaderboard v4, and HotpotQA (Yang et al. 2018).
"""

import asyncio
import gzip
import json
import multiprocessing
import os
import re
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest import mock

from patternry import ToolContext
from patternry.tools import code, docs, from_schema

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
LEFT_OUT = ""  # among a parameter's accepted values


def rows(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file if line.strip()]


async def failing_solutions(problems, field):
    sandbox, room = code("bubblewrap", seconds=60), asyncio.Semaphore(2)

    async def passes(problem):
        program = f"{problem['prompt']}\n{problem[field]}\n{problem['test']}\ncheck({problem['entry_point']})"
        async with room:
            with tempfile.TemporaryDirectory() as workspace:
                return (await sandbox.run(program, workspace)).ok

    passed = await asyncio.gather(*map(passes, problems))
    return [problem["task_id"] for problem, ok in zip(problems, passed, strict=True) if not ok]


def spellings(accepted):
    """Arguments that between them use every accepted value of every parameter. A nested dict lists values too."""
    choices = {name: [form for value in values for form in _forms(value)] for name, values in accepted.items()}
    for index in range(max(map(len, choices.values()), default=1)):
        chosen = {name: values[min(index, len(values) - 1)] for name, values in choices.items() if values}
        yield {name: value for name, value in chosen.items() if value != LEFT_OUT}


def _forms(value):
    if isinstance(value, dict) and all(isinstance(inner, list) for inner in value.values()):
        return list(spellings(value))
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        return [[_forms(item)[0] for item in value]]
    return [value]


def refused_arguments(folder):
    """The number of cases, and by case the accepted arguments that its own schema refuses."""
    count, refused = 0, {}
    for path in sorted(folder.glob("*.json")):
        answers = {row["id"]: row["ground_truth"] for row in rows(folder / "possible_answer" / path.name)}
        for case in rows(path):
            count += 1
            tools = {definition["name"]: from_schema(definition, dict) for definition in case["function"]}
            for name, accepted in (call for answer in answers[case["id"]] for call in answer.items()):
                for arguments in spellings(accepted):
                    try:
                        tools[name].validate(arguments)
                    except ValueError as error:
                        refused.setdefault(case["id"], str(error))
    return count, refused


def write_paragraphs(questions, folder):
    """One file for each paragraph. Returns each file's title."""
    contexts = [question["context"] for question in questions]
    paragraphs = [pair for context in contexts for pair in zip(context["title"], context["sentences"], strict=True)]
    for number, (title, sentences) in enumerate(paragraphs):
        (folder / f"{number}.md").write_text(f"# {title}\n{''.join(sentences)}", encoding="utf-8")
    return [title for title, _ in paragraphs]


def search(folder, query, **settings):
    context = ToolContext(deps=None, run_id="", idempotency_key="", find_workspace=lambda: folder)
    return docs(**settings)["search_docs"](query, context)


def titles_found(folder, titles, query, **settings):
    return {titles[int(n)] for n in re.findall(r"^Source: (\d+)\.md", search(folder, query, **settings), re.MULTILINE)}


def recall(questions, folder, titles, embeddings):
    """How many questions have a supporting paragraph in the top three, and both in the top five, and how many
    paraphrases of each set are in the top three."""
    found = partial(titles_found, folder, titles, embeddings=embeddings)
    supports = [(question["question"], set(question["supporting_facts"]["title"])) for question in questions]
    paraphrases = json.loads(Path(__file__).with_name("paraphrases.json").read_bytes())
    return (
        sum(bool(found(question) & support) for question, support in supports),
        sum(found(question, results=5) >= support for question, support in supports),
        *(sum(title in found(asked) for title, asked in paraphrases[name].items()) for name in ("untouched", "test")),
    )


def humaneval():
    for file, field in (("HumanEval.jsonl.gz", "canonical_solution"), ("reflexion_solutions.jsonl", "solution")):
        problems, began = rows(DATA / "humaneval" / file), time.monotonic()
        failed = asyncio.run(failing_solutions(problems, field))
        print(f"{file}: {len(problems) - len(failed)} of {len(problems)} pass, in {time.monotonic() - began:.1f} s")


def bfcl():
    count, refused = refused_arguments(DATA / "bfcl")
    print(f"{count} cases registered. In {len(refused)}, the schema refuses an accepted argument:")
    for name, reason in refused.items():
        print(f"| `{name}` | {reason} |")


def hotpotqa():
    questions = rows(DATA / "hotpotqa/distractor.jsonl")
    with tempfile.TemporaryDirectory() as folder:
        titles = write_paragraphs(questions, Path(folder))
        for embeddings in ("none", "local"):
            one, both, untouched, test = recall(questions, Path(folder), titles, embeddings)
            print(f"embeddings={embeddings}: of {len(questions)} questions, {one} have a supporting paragraph in the")
            print(f"  top three and {both} both in the top five. Of 30 paraphrases, the top three hold {untouched} of")
            print(f"  the set `untouched` and {test} of `test`")


def indexing():
    questions = rows(DATA / "hotpotqa/distractor.jsonl")

    def first_search(copies):
        with tempfile.TemporaryDirectory() as folder:
            write_paragraphs(questions * copies, Path(folder))
            began = time.process_time()
            search(Path(folder), "river", embeddings="none")
            return time.process_time() - began

    for copies in (1, 10, 100):
        print(f"{500 * copies} files: {min(first_search(copies) for _ in range(3)):.2f} s of CPU, best of three")


def _timed_search(folder):
    from patternry.models.embeddings.onnx import OnnxEmbedder

    with mock.patch.object(OnnxEmbedder, "embed", autospec=True, side_effect=OnnxEmbedder.embed) as embed:
        search(folder, "river", embeddings="local", embed_seconds=3600)
    return time.process_time(), sum(len(each.args[1]) for each in embed.call_args_list)


def second_process():
    with tempfile.TemporaryDirectory() as folder:
        write_paragraphs(rows(DATA / "hotpotqa/distractor.jsonl") * 20, Path(folder))
        for which in ("first", "second"):
            with multiprocessing.get_context("spawn").Pool(1) as process:
                seconds, texts = process.apply(_timed_search, [Path(folder)])
            print(f"10,000 files, the {which} process: {seconds:.1f} s of CPU, and {texts:,} texts embedded")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (humaneval, bfcl, hotpotqa, indexing, second_process)}
    cache = tempfile.TemporaryDirectory()
    os.environ["PATTERNRY_CACHE"] = cache.name
    for name in sys.argv[1:] or checks:
        checks[name]()
