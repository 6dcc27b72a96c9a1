"""Every parser that we wrote, on seeded damage to sound inputs. `benchmarks/fuzz.py` holds the checks."""

import csv
import io
import json
import tomllib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from benchmarks.fuzz import PARSERS
from patternry.evals import load_cases
from patternry.patterns.common.toml import MAX_DEPTH, parse_toml

seeded = settings(derandomize=True, max_examples=60, deadline=None, database=None, suppress_health_check=HealthCheck)


@pytest.mark.parametrize("parser", PARSERS.values(), ids=PARSERS)
@seeded
@given(data=st.data())
def test_a_damaged_input_is_read_or_refused(parser, data):
    sample = bytearray(data.draw(st.sampled_from(parser.samples)))
    insert = st.lists(st.sampled_from(parser.words) | st.binary(max_size=2), max_size=4).map(b"".join)
    for place, cut, new in data.draw(st.lists(st.tuples(st.integers(0, len(sample)), st.integers(0, 6), insert))):
        sample[place : place + cut] = new
    parser.check(bytes(sample))


DOTS = "a." * 2 * MAX_DEPTH + "a"


@seeded
@given(st.lists(st.sampled_from([DOTS, *"\"'\\#\n ", '"""', "'''"]), max_size=6).map("".join), st.booleans())
def test_dots_count_as_nesting_in_keys_and_nowhere_else(text, on_lines):
    quoted = json.dumps(text)
    values = [quoted, '""' + quoted.replace("\\n", "\n") + '""'] if on_lines and "\\" not in text else [quoted]
    values += [] if "'" in text else [f"'''{text}'''"]
    document = "".join(f"k{n}.{quoted} = {value} # {quoted}\n" for n, value in enumerate(values))
    assert parse_toml(document) == tomllib.loads(document)
    with pytest.raises(ValueError, match="nested too deeply"):
        parse_toml(f"{document}{DOTS} = = 1")  # the mistake shows that tomllib was never asked


cell = st.text("ab é,;\t|\"'\n{", max_size=8).map("a{}z".format)


@seeded
@given(st.lists(st.tuples(cell, cell), min_size=1, max_size=4), st.sampled_from([*",;\t|", "json"]))
def test_the_cases_read_are_the_cases_written(tmp_path_factory, rows, form):
    text = io.StringIO()
    if form == "json":
        text.writelines(json.dumps({"task": task, "answer": answer}) + "\n" for task, answer in rows)
    else:
        csv.writer(text, delimiter=form).writerows([("task", "answer"), *rows])
    path = tmp_path_factory.getbasetemp() / "written-cases"
    path.write_bytes(text.getvalue().encode())
    assert [(case.task, case.expected) for case in load_cases(path)] == rows
