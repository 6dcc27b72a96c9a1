"""Our parsers on hostile input. Each must give a value or its own kind of refusal, in time linear in the input.

    python benchmarks/fuzz.py search [PARSER...]    coverage-guided; needs `pip install atheris`
    python benchmarks/fuzz.py scale [PARSER...]     CPU time on repeated fragments, at two sizes
    python benchmarks/fuzz.py replay PARSER FILE    one input that the search saved

`tests/test_parsers.py` runs the same checks on a few seeded inputs.
"""

import argparse
import gc
import gzip
import itertools
import json
import os
import random
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

ROOT = Path(__file__).parent.parent
sys.path.insert(0, str(ROOT))


def instrumented():
    if __name__ != "__main__" or sys.argv[1:2] != ["search-one"]:
        return nullcontext()
    import atheris

    return atheris.instrument_imports(include=["patternry", "agent_patterns", "json_repair"])


with instrumented():
    import json_repair  # noqa: F401

    from agent_patterns._bridge.plans import read_nodes, read_requests
    from patternry import ConfigError, ModelError, tool
    from patternry.agentfile import Policy, dumps, from_data
    from patternry.agentfile.decoding import read_toml
    from patternry.core.base.json_data import plain
    from patternry.core.parsing import replies as reading
    from patternry.core.parsing.leaks import find_leak
    from patternry.core.parsing.names import match_name
    from patternry.core.parsing.replies import Unreadable
    from patternry.evals import load_cases
    from patternry.models.events import EventReader
    from patternry.models.failures import Failure
    from patternry.models.outcomes import Response
    from patternry.patterns.common import verdicts, written_calls
    from patternry.patterns.common.answers import by_answer, by_number, final_number
    from patternry.patterns.common.fences import find_blocks, with_languages
    from patternry.patterns.common.outlines import read_steps
    from patternry.patterns.planning import call_syntax, storm
    from patternry.patterns.planning.call_graph import check_plan
    from patternry.patterns.planning.citations import Bibliography
    from patternry.patterns.planning.sources import Source
    from patternry.patterns.review import findings, plan
    from patternry.patterns.teams.commands import read_command
    from patternry.patterns.teams.decisions import read_decision
    from patternry.patterns.teams.stop_word import split_stop_word
    from tests.leaked_calls import FORMS
    from tests.models import vendors

SCRATCH = tempfile.TemporaryDirectory()
TOOLS = {"f": tool(lambda x: x, name="f"), "g": tool(lambda x, y=0: x, name="g")}
NAMES = ["Ann", "Ann-2"]
SAY = vendors.Say("Some text", [("c1", "look", {"at": "sea"})], thinks=True)
POLICY = Policy(tools=["calculator"], models=["openai:small"])  # so that no input can import or open anything


@dataclass(frozen=True)
class Parser:
    check: Callable[[bytes], object]
    """Raises only if the parser is at fault."""
    samples: list[bytes]
    words: list[bytes]


def encoded(*texts):
    return [text if isinstance(text, bytes) else text.encode() for text in texts]


def in_pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


@cache
def link_to(api):
    return vendors.MODELS[api]("m", base_url="http://127.0.0.1:1", api_key="unused")._link  # nothing is sent


def check_events(data):
    whole, cut = EventReader(), EventReader()
    assert [e for piece in in_pieces(data, 7) for e in cut.feed(piece)] + cut.end() == whole.feed(data) + whole.end()
    response = Response(200, {}.get, data)
    for link in map(link_to, vendors.APIS):
        try:
            link._reply(response, None).send(None)  # with no listener it never waits
        except StopIteration as returned:
            assert isinstance(returned.value.text, str)
            plain([returned.value.message.opaque, [call.arguments for call in returned.value.calls]], strict=True)
        except Failure as failure:
            assert str(link.explain(failure)).isprintable()
        except ModelError as error:
            assert str(error).isprintable()


def each_of(*readers):
    def check(data):
        for read in readers:
            with suppress(Unreadable):
                plain(read(data.decode(errors="replace")), strict=True)  # a journal must be able to keep it

    return check


def planned(calls):
    return [call.arguments for call in check_plan(calls)]


def check_fences(data):
    text = data.decode(errors="replace")
    assert all(block.code for block, _ in with_languages(find_blocks(text)))
    kept, ends = split_stop_word(text)
    assert len(kept) <= len(text) and ends == (kept != text.rstrip())


def check_leaks(data):
    text = data.decode(errors="replace")
    tools = {"add": TOOLS["g"].parameters}
    if leak := find_leak(text, tools):
        assert leak.mark in text[leak.start :]
        plain(leak.calls, strict=True)
    fence = "`" * 40
    assert fence in text or not find_leak(f"{fence}\n{text}\n{fence}", tools)
    assert match_name(text, NAMES) in (None, *NAMES)


def check_findings(data):
    text = data.decode(errors="replace")
    for finding in findings.read_critique(text).findings:
        assert all(getattr(finding, part) for part in findings.PARTS)
        assert 0 <= finding.likeness(finding.category, finding.location, finding.root_cause) <= 1
    assert len(findings.read_response(text).answer) <= len(text)


def saved(data, name):
    path = Path(SCRATCH.name, name)
    path.write_bytes(data)
    return path


def check_agent_file(data):
    with suppress(ConfigError):
        table = read_toml(saved(data, "agent.toml"))
        agent = from_data(table, policy=POLICY)
        assert type(from_data(read_toml(saved(dumps(table).encode(), "copy.toml")), policy=POLICY)) is type(agent)


def check_data_file(data):
    with suppress(ConfigError):
        cases = load_cases(saved(data, "cases"))
        assert cases and all(case.id for case in cases)


def stream_of(api):
    return "".join(f"data: {e if isinstance(e, str) else json.dumps(e)}\n\n" for e in vendors.events(api, SAY))


JSON = encoded(*"{}[]\"'\\:, \n1a", '{"a":', '"a",', "null", "1e999", "\\ud800", "\0", "é")
MARKDOWN = encoded(*"*#`_-|.()\t\r", "```", "1. ", "<think>", "</think>")
STREAMS = [stream_of(api) for api in vendors.APIS]

SUBTASK = {"task": "t", "deliverable": "d", "verify": "v", "executor": "Ann", "critic": "Ann", "files": ["a.py"]}
PARSERS = {
    "events": Parser(
        check_events,
        encoded(
            *STREAMS,
            *(json.dumps(vendors.body(api, SAY)) for api in vendors.APIS),
            '{"error": {"message": "No", "code": 429, "details": [{"retryDelay": "1s"}]}}',
        ),
        JSON + encoded("data:", "\n\n", "\r", "[DONE]", "<", *re.findall(r".+\n\n", "".join(STREAMS))),
    ),
    "replies": Parser(
        each_of(
            reading.read_object,
            reading.read_arguments,
            reading.read_list,
            partial(reading.read_choice, names=NAMES),
            lambda text: [call.arguments for call in written_calls.read_json_turn(text, TOOLS).calls],
            partial(read_decision, choices=NAMES, results=2),
            lambda text: read_command(text).call.arguments,
            verdicts.read_critique,
            verdicts.read_grade,
            verdicts.read_score,
            by_answer,
            by_number,
            lambda text: final_number(text) is None,
            lambda text: Bibliography("", checks_support=True).check(text, [Source("t", "https://a.example", "x")]),
        ),
        encoded(
            'Thought: so\nAction: g\nAction Input: {"x": [1]}\nFinal Answer: 1,200.5',
            "Action: f[x]",
            "```json\n{'tool': 'f', arguments: {\"x\": 1,}, 'answer': None}\n```",
            "SELECTED: Ann\nTASK: go\nNEEDS: 1\nANSWER: \\boxed{\\frac{1}{2}}",
            "Score: 7/10\nVerdict: correct\n1. See [1-3] and [a](https://b.example).\n## Sources\nx",
        ),
        JSON
        + MARKDOWN
        + encoded("\nAction: ", "\nAction: none", "\nAnswer:", "\nTASK:", "\n• ", "Ann", "https://", "\\boxed{"),
    ),
    "leaks": Parser(
        check_leaks,
        encoded(*FORMS.values(), f"For example:\n{FORMS['hermes']}\n\nLet me add. `a` {FORMS['qwen-coder']}"),
        JSON
        + MARKDOWN
        + encoded(*"<>~", "<tool_call>", "<function=add>", "<parameter=a>", "<arg_key>", "[TOOL_CALLS]", "[add(a=")
        + encoded("<escape>", "call:add{", "<|call|>", "assistant", " to=functions.", '{"name": "add", "arguments":')
        + encoded("\n\n", "    ", " format <tool_call>{", "> is "),
    ),
    "plans": Parser(
        each_of(
            lambda text: planned(call_syntax.PlanReader(TOOLS, call_syntax.DOLLAR).whole(text)),
            lambda text: planned(call_syntax.PlanReader(TOOLS, call_syntax.EVIDENCE).whole(text)),
            lambda text: planned(read_nodes(text, TOOLS)),
            lambda text: planned(read_requests(text, TOOLS)),
            lambda text: plan.PlanReader("Do it", NAMES, NAMES)(text),
            read_steps,
            storm.read_sections,
        ),
        encoded(
            '1. f("a")\n2. g(x=$1, y=["${1}", {"b": true}])\n3. join()',
            "Plan: look\n#E1 = f[moon]\n#E2 = f[#E1]",
            '{"calls": [{"id": 1, "tool": "f", "arguments": {"x": 1}}]}',
            'NODE: n1\nTOOL: f\nARGS: {"x": "#n0"}\nDEPENDS_ON: []',
            'SOLVER: a\nTOOL: f\nPARAMS: {"x": "{b}"}',
            json.dumps({"subtasks": [SUBTASK, SUBTASK | {"depends_on": [1], "kind": "code"}]}),
            "## One\n- a\n  - b\n**Step 2:** c",
        ),
        JSON + MARKDOWN + encoded("\n1. f(", "\n#E1 = f[", "$1", "x=", "\nNODE: n§", "\nSOLVER: s§x", "\nTOOL: f"),
    ),
    "fences": Parser(
        check_fences,
        encoded("Try: ```python\n# filename: a.py\nprint(1)\n```\n  ~~~ sh\r\n  ls\r\n  ~~~\nDo not say TERMINATE"),
        MARKDOWN + encoded(*" \na~", "python", "TERMINATE", ":\n", "not ", "\n```\n"),
    ),
    "findings": Parser(
        check_findings,
        encoded(
            "1. **BLOCKER** | logic | a.py:3 | wrong sign | flip it\n  and test it\nVERDICT: REVISE",
            '{"findings": [{"severity": "WARNING", "category": "c", "location": "l", "root_cause": "r", "fix": "f"}]}',
            "ADDRESSED: F1 | done\nACKNOWLEDGED: a | b | deferred: c\nThe answer",
        ),
        JSON + MARKDOWN + encoded("\nBLOCKER", "\nVERDICT: ", "\nACKNOWLEDGED:", "\n a", "/"),
    ),
    "agent-files": Parser(
        check_agent_file,
        encoded(
            'pattern = "react"\nmodel = "openai:small"\ntools = ["calculator"]\nmax_steps = 3\n[limits]\ntokens = 90\n',
            'pattern = "supervisor"\n[[members]]\npattern = "direct"\nname = "a"\ninstructions = """x\ny"""\n',
            'format = 1\npattern = "router"\nroutes = { a = "direct", b = { pattern = "vote", agent = "react" } }\n',
            'pattern = "reflection"\nmodels.critic = "openai:small"\nprompts = { critique = "{task}" }\n',
        ),
        JSON
        + encoded(*".=#", "a.", '"a".', '"""', "\n[a", "a={", "\nk§=1", "\n[t§]", "\n[[members]]", "\npattern=", "nan")
        + encoded("2020-01-01", "true", *(f'"{path.stem.replace("_", "-")}"' for path in ROOT.glob("docs/patterns/*"))),
    ),
    "data-files": Parser(
        check_data_file,
        encoded(
            'Title\nid,task,answer\n1,"a, b",2\n',
            "sep=;\ntask;answer\na;1,5\nb;2.000,5\n",
            '{"task": [{"role": "user", "content": "a"}], "answer": [1], "id": 2}\n{"Task": "b"}\n',
            '{"data": [{"question": "a", "answer": 1}]}',
            "task\tanswer\na\t1\n".encode("utf-16"),
            gzip.compress(b"task\na\n", mtime=0),
        ),
        JSON + encoded(*";\t|\r", ",c§", "\na", '"k§":1,', '\n{"task":"a","k§":1}', '"role"', b"\xe9", b"PK\x03\x04"),
    ),
}


def search_one(name, seconds, folder):
    import atheris

    parser, corpus, words = PARSERS[name], folder / name, folder / f"{name}.dict"
    corpus.mkdir(parents=True, exist_ok=True)
    for number, sample in enumerate(parser.samples):
        (corpus / f"sample-{number}").write_bytes(sample)
    words.write_text("".join('"' + "".join(f"\\x{b:02x}" for b in word[:60]) + '"\n' for word in parser.words))

    def check(data):
        parser.check(data)
        done = next(inputs)
        if time.process_time() > deadline:  # libFuzzer's own limit is of wall time, which a busy machine wastes
            print(f"{done:,} inputs")
            SCRATCH.cleanup()
            os._exit(0)  # it takes any other exit for a crash

    inputs, deadline = itertools.count(1), time.process_time() + seconds
    options = [f"-dict={words}", f"-artifact_prefix={folder / name}-", "-seed=1", "-timeout=20", "-max_len=4096"]
    atheris.Setup([sys.argv[0], str(corpus), *options], check)
    atheris.Fuzz()


def search(name, seconds, folder):
    command = [sys.executable, __file__, "search-one", name, f"--seconds={seconds}", f"--folder={folder}"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode:
        saved_as = re.search(r"Test unit written to .*", done.stderr)
        print(f"{name:12} FAULT", done.stdout[-2000:], saved_as[0] if saved_as else done.stderr[-2000:], sep="\n")
    else:
        edges = re.findall(r"cov: (\d+)", done.stderr)[-1]
        print(f"{name:12} no fault in {done.stdout.splitlines()[-1]}, which reached {edges} edges")
    return not done.returncode


def repeated(shape, size):
    """A start, two runs of a fragment and an end. `§` counts up, for names that must differ."""
    start, *fragments, end = shape
    runs = [
        b"".join(fragment.replace("§".encode(), b"%06d" % n) for n in range(size // 2 // len(fragment)))
        for fragment in fragments
    ]
    return b"".join([start, *runs, end])


def shapes(parser, count):
    """Seeded: a sample is cut at some place, and the runs go in there."""
    choose = random.Random(1)
    for number in range(count):
        sample, word = choose.choice(parser.samples), parser.words[number % len(parser.words)]
        place = choose.choice([0, len(sample), *[choose.randrange(len(sample))] * 3])
        first = word + choose.choice([b"", b"", choose.choice(parser.words)])
        yield sample[:place], first, choose.choice([first, choose.choice(parser.words)]), sample[place:]


SUSPECTS = {
    "agent-files": [encoded("", "a.", "a.", "a=1"), encoded("[a", ".a", "]\n[a", "]")],
    "data-files": [encoded("task", ",c§", "\na", "")],
    "plans": [encoded("", "\nNODE: n§x\nTOOL: f", '\nARGS: {"x": "#n"}', "")],
}


def cpu_seconds(parser, shape, size):
    data = repeated(shape, size)
    gc.disable()
    start = time.process_time()
    parser.check(data)
    spent = time.process_time() - start
    gc.enable()
    return max(spent, 1e-4)


def scale(name, count):
    """Many shapes are screened at small sizes. The slowest and the fastest-growing go on to 100 and 800 kB."""
    parser = PARSERS[name]
    screened = [(cpu_seconds(parser, s, 4000), cpu_seconds(parser, s, 16_000), s) for s in shapes(parser, count)]
    slowest = sorted(screened, key=lambda entry: entry[1])[-3:]
    steepest = sorted(screened, key=lambda entry: entry[1] / (entry[0] + 2e-4))[-4:]
    finalists = {*(shape for *_, shape in slowest + steepest), *map(tuple, SUSPECTS.get(name, ()))}
    rows = []
    for shape in sorted(finalists):
        small = cpu_seconds(parser, shape, 100_000)
        large = cpu_seconds(parser, shape, 800_000) if small < 3 else float("inf")
        rows.append((large / max(small, 0.005), large, shape))
    growth, seconds = max(row[0] for row in rows), max(row[1] for row in rows)
    print(f"{name:12} 8 times the input: at most {growth:4.1f} times the CPU, and {seconds:.2f} s for 800 kB")
    steep = [row for row in rows if row[0] > 20]  # quadratic is 64
    for row in steep:
        print(f"  NOT LINEAR: {row}")
    return not steep


def main():
    options = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    options.add_argument("mode", choices=["search", "search-one", "scale", "replay"])
    options.add_argument("names", nargs="*", metavar="PARSER", help=", ".join(PARSERS))
    options.add_argument("--seconds", type=int, default=60, help="of CPU, for each search")
    options.add_argument("--shapes", type=int, default=200, help="to screen, for each parser")
    options.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir(), "patternry-fuzz"))
    given = options.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    resource.setrlimit(resource.RLIMIT_DATA, (2**31, 2**31))
    if given.mode == "replay":
        PARSERS[given.names[0]].check(Path(given.names[1]).read_bytes())
    elif given.mode == "search-one":
        search_one(given.names[0], given.seconds, given.folder)
    else:
        searching = partial(search, seconds=given.seconds, folder=given.folder)
        measure = searching if given.mode == "search" else partial(scale, count=given.shapes)
        sys.exit(0 if all(list(map(measure, given.names or PARSERS))) else 1)


if __name__ == "__main__":
    main()
