import shutil
from pathlib import Path

import pytest

from patternry import ConfigError
from patternry.evals import compare
from tests.evals.helpers import doubles, reckoner, solver

RELEASED = Path(__file__).parent / "first_release"


def changes(report):
    return [(change.task, change.before, change.after) for change in report.changed]


@pytest.mark.parametrize(("least", "passed"), [(0.9, True), (0.91, False)])
def test_the_least_accuracy(least, passed):
    assert compare(doubles(10), [solver(bool)], min_accuracy=least).passed == passed


def test_a_candidate_below_the_least_accuracy_gives_way_to_one_that_meets_it():
    report = compare(doubles(10), {"cheap": solver(bool, price=1), "good": solver(price=9)}, min_accuracy=1)
    assert (report.recommended, report.passed) == ("good", True)


def test_a_small_loss_is_listed_and_a_measurable_one_fails(tmp_path):
    earlier = compare(doubles(30), [solver(bool)], folder=tmp_path)
    (tmp_path / "runs.jsonl").unlink()
    for baseline in (earlier, tmp_path, tmp_path / "report.json"):
        small = compare(doubles(35)[::-1], [solver(lambda n: n not in (1, 2, 33))], baseline=baseline)
        assert (small.passed, changes(small)) == (True, [("Double 2", 1, 0), ("Double 1", 1, 0), ("Double 0", 0, 1)])
    large = compare(doubles(30), {"renamed": solver(lambda n: n % 2)}, baseline=tmp_path)
    assert (large.passed, len(large.changed)) == (False, 14)
    for form in (str(large), large.to_html()):
        assert "renamed is measurably worse than the baseline" in form
        assert "Double 28" in form


def test_cases_with_one_task_go_by_their_ids():
    cases = [("Double 1", "2"), ("Double 1", "3")]
    assert compare(cases, [solver()], baseline=compare(cases, [solver()])).changed == []


@pytest.mark.parametrize("files", [["report.json"], ["report.json", "runs.jsonl"]])
def test_the_first_releases_report_is_a_baseline(tmp_path, files):
    for name in files:
        shutil.copy(RELEASED / name, tmp_path)
    report = compare(doubles(12), [reckoner(lambda n: n != 5)], baseline=tmp_path)
    assert (report.passed, changes(report)) == (True, [("Double 5", 1, 0), ("Double 3", 0, 1)])
    assert not compare(doubles(12), [reckoner(lambda n: n < 2)], baseline=tmp_path).passed


def test_a_baseline_that_cannot_be_used_is_refused_before_any_run(tmp_path):
    shutil.copy(RELEASED / "report.json", tmp_path)
    (tmp_path / "other.json").write_text("{}")
    agent = solver()
    for cases, baseline, cause in [
        (doubles(13), tmp_path, "Keep its runs.jsonl"),
        ([("Double 99", "198")], RELEASED, "no result for any"),
        (doubles(1), tmp_path / "other.json", "not the report.json"),
        (doubles(1), tmp_path / "gone.json", "cannot be read"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            compare(cases, [agent], baseline=baseline)
    assert agent.model.requests == []
