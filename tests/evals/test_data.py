import gzip
import io
import json

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from patternry import ConfigError
from patternry.evals import load_cases
from patternry.evals.data import files
from tests.support import shared_data

PAIRS = [("Café, or tea?", "tea"), ('Say "hi"\ntwice', "hi hi")]
ROWS = [{"question": task, "answer": answer} for task, answer in PAIRS]
CSV = 'question,answer\n"Café, or tea?",tea\n"Say ""hi""\ntwice",hi hi\n'
SEMICOLONS = 'question;answer\nCafé, or tea?;tea\n"Say ""hi""\ntwice";hi hi\n'


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return [(case.task, case.expected) for case in load_cases(tmp_path / name, **options)]

    return read


FORMS = {
    "csv": CSV,
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "pipes": SEMICOLONS.replace(";", "|"),
    "excel's hint": f"sep=;\n{SEMICOLONS}",
    "bom": CSV.encode("utf-8-sig"),
    "utf-16": CSV.encode("utf-16"),
    "windows-1252": CSV.encode("cp1252"),
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "letter case": CSV.replace("question,answer", " QUESTION , Expected Answer"),
    "empty rows": "\n,\n" + CSV.replace("tea\n", "tea\n,\n\n") + ",\n",
    "title": f"Questions\nExported on Monday, by the desk\n\n{CSV}",
    "repeated header": CSV.replace("tea\n", "tea\nquestion,answer\n"),
    "gzip": gzip.compress(CSV.encode(), mtime=0),
    "json lines": "\ufeff" + "\n\n".join(map(json.dumps, ROWS)),
    "json lines in mixed case": f"{json.dumps(ROWS[0])}\n{json.dumps({k.title(): v for k, v in ROWS[1].items()})}",
    "json": json.dumps(ROWS, indent=2).encode("utf-16"),
    "json with a wrapper": json.dumps({"version": 1, "examples": ROWS}),
    "json by columns": json.dumps({"input": [a for a, _ in PAIRS], "target": [b for _, b in PAIRS]}),
    "xlsx": workbook(Notes=[["Read me"]], Cases=[["Quiz"], [], [None, "Task", "Answer"], *([None, *p] for p in PAIRS)]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_cases(read, form):
    assert read(FORMS[form]) == PAIRS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no cases"),
        ("question,answer\n", "no cases"),
        ("frage,antwort\na,b", "--task-column. The columns are: frage, antwort"),
        ("question,prompt,answer\na,b,c", "'question' and 'prompt' could each be the task"),
        ("question,answer,target\na,b,c", "--answer-column"),
        ("question,answer,answer\na,b,c", "2 columns are named 'answer'"),
        ("question,answer\nOne, two?,3", "Line 2 has 3 cells"),
        ('question,answer\na,b\n"open,c\nd,e', "Line 3 has a stray or unclosed quote"),
        ("question,answer\na,b\n,c", "task in line 3 is empty"),
        ("question;answer\na;1.234", "1.234 in line 2 can be read in two ways"),
        ("question,answer\nСколько будет два?,4".encode("cp1251"), "--encoding"),
        ('{"task": "a", "answer": 1}\n{"task": "b",', "Line 2"),
        ('{"task": "a", "answer": 1}\n[1]', "Line 2 is no object"),
        ('{"task": ' + "[" * 100_000, "nested too deeply"),
        (workbook(A=[["task", "answer"], ["a", 1]], B=[["task", "answer"], ["b", 2]]), "--sheet"),
        (b"PK\x03\x04broken", "not a readable xlsx"),
        (b"\xd0\xcf\x11\xe0", "old or encrypted"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_what_is_ambiguous_or_broken_names_its_cause(read, content, cause):
    with pytest.raises(ConfigError, match=r"data\.csv") as raised:
        read(content)
    assert cause in str(raised.value)


def test_flags_settle_what_is_ambiguous(read):
    assert read("Frage,Antwort\na,b", task_column="frage", answer_column="ANTWORT") == [("a", "b")]
    assert read("text,q,label\na,b,c", task_column="{text}: {q}") == [("a: b", "c")]
    assert read("task,answer\nДва?,2".encode("cp1251"), encoding="cp1251") == [("Два?", "2")]
    assert read("task;answer\na;1.234", decimal=",") == [("a", "1234")]
    assert read("task;answer\na;1.234\nb;2,5") == [("a", "1234"), ("b", "2.5")]
    assert read(workbook(A=[["task"], ["a"]], B=[["task", "answer"], ["b", 0.1 + 0.2]]), sheet="b") == [("b", "0.3")]


def test_beside_decimal_commas_a_point_groups_thousands_and_alone_it_is_asked_about(read):
    answers = {"1.200": "1200", "2,5": "2.5", "-1.200,50 €": "-1200.50 €", "24.12.2024": "24.12.2024"}
    assert dict(read("task;answer\n" + "\n".join(f"{text};{text}" for text in answers))) == answers
    with pytest.raises(ConfigError, match="--decimal"):
        read("task;answer\na;1.200\nb;7\nc;24.12.2024")


def test_the_answer_column_cannot_be_part_of_the_task(read):
    with pytest.raises(ConfigError, match="would show the agent the answer"):
        read(CSV, task_column="{question} {answer}")


def test_a_file_that_unpacks_too_large_is_refused(read, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 2**20)
    with pytest.raises(ConfigError, match="more than 1 MB"):
        read(gzip.compress(b"a" * 2**21))


@pytest.mark.parametrize(
    ("name", "count"),
    [("gsm8k/test.jsonl", 660), ("bbh/date_understanding.json", 250), ("humaneval/HumanEval.jsonl.gz", 164)],
)
def test_public_data_sets_need_no_flags(name, count):
    assert sum(bool(case.text and case.expected) for case in load_cases(shared_data(name))) == count


pieces = st.sampled_from(["task", "answer", '"task"', *',;\t\n"{}[]: 1é\0', "null", "task,answer\n", '{"task":'])


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(pieces, max_size=14).map("".join), st.sampled_from(["a.csv", "a.json"]))
def test_any_text_gives_cases_or_a_config_error(tmp_path_factory, text, name):
    (path := tmp_path_factory.getbasetemp() / name).write_text(text, encoding="utf-8")
    try:
        cases = load_cases(path)
    except ConfigError:
        return
    assert cases
    assert all(case.text.strip() for case in cases)


@pytest.mark.parametrize(
    "text",
    [
        "```csv\n{csv}```\n",
        "~~~\n{csv}~~~",
        "Here are your cases, as asked:\n\n```csv\n{csv}```\nTell me if you need more, or others, too.\n",
        "{csv}```\n",
        '```json\n{{"task": "Run\\n```\\nx\\n```", "answer": "1"}}\n```\n',
    ],
)
def test_the_fences_around_a_file_are_no_cases(tmp_path, text):
    (path := tmp_path / "cases.txt").write_text(text.format(csv='task,answer\n"Run\n```\nx\n```",1\n'))
    assert [(case.task, case.expected) for case in load_cases(path)] == [("Run\n```\nx\n```", "1")]
