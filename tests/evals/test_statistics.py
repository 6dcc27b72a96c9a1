import random

import pytest

from benchmarks.evals import simulate
from patternry.evals import statistics


def test_wilson_intervals_have_their_known_values():
    for right, cases, interval in [(81, 263, (0.2553, 0.3662)), (0, 20, (0, 0.1611)), (1, 29, (0.0061, 0.1718))]:
        shares = [1] * right + [0] * (cases - right)
        assert statistics.accuracy_interval(shares, cases) == pytest.approx(interval, abs=1e-4)


def test_trials_that_always_agree_add_no_certainty():
    shares = [1] * 12 + [0] * 8
    assert statistics.accuracy_interval(shares, 200) == statistics.accuracy_interval(shares, 20)


@pytest.mark.parametrize(("cases", "trials"), [(30, 1), (100, 1), (30, 4)])
def test_intervals_cover_at_their_rate(cases, trials):
    single, paired = simulate.coverage(cases, trials, repeats=1000)
    assert 0.93 <= single <= 0.98
    assert 0.93 <= paired <= 0.99


def test_a_race_finds_the_grids_winner_in_a_fraction_of_the_runs():
    races = [simulate.race(seed) for seed in range(100)]
    assert sum(agrees for agrees, _ in races) >= 95
    assert sum(share for _, share in races) / 100 <= 0.4


def test_step_success_is_recovered_from_runs_of_any_length():
    runs = [(steps, run < 1000 * 0.95**steps) for steps in (1, 4, 10) for run in range(1000)]
    assert round(statistics.step_success(runs) ** 10, 2) == 0.6
    assert (statistics.step_success([(3, True)]), statistics.step_success([(0, False)])) == (1, 0)


@pytest.mark.parametrize("rivals", [1, 7])
def test_luck_seldom_condemns_one_of_several_equal_candidates(rivals):
    chance, condemned = random.Random(rivals), 0
    for _ in range(600):
        first, *others = ([chance.random() < 0.6 for _ in range(60)] for _ in range(rivals + 1))
        gaps = [a - b for a, b in zip(first, max(others, key=sum), strict=True)]
        condemned += statistics.difference_interval(gaps, statistics.critical_value(rivals))[1] < 0
    assert 0 < condemned / 600 <= 0.05
