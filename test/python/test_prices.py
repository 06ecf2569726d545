"""The prices in the compiler, beside the timings that they were fitted to."""

import pytest

from harness.driver import ferrule
from price_fit import estimate, fit, score
from price_problems import ATTENTION, JOINED, PROBLEMS, SINGLE, SWEPT
from price_timing import LINKS, pick_schedules
from prices import JOINS, SCALE, load, select

TIMINGS = load(names=SINGLE)


@pytest.fixture(scope="module")
def present():
    return score(TIMINGS)


def test_every_problem_has_timings():
    assert load().keys() == PROBLEMS.keys()


@pytest.mark.parametrize(
    ("pattern", "problems", "count"),
    [(SCALE, SINGLE, 11), (JOINS, JOINED, 6), ("attention.*", ATTENTION, 13)],
    ids=["scale", "joins", "attention"],
)
def test_the_table_is_the_fit(pattern, problems, count):
    timings = load(names=problems)
    table = select(timings, pattern)
    assert len(table) == count
    assert fit(timings, list(table)) == pytest.approx(table, rel=0.05)


@pytest.mark.parametrize(("family", "factor"), [("tensor", 1.2), ("stream", 1.27), ("generic", 1.7)])
def test_estimates_are_near_the_timings(present, family, factor):
    assert present.errors[family] < factor


def test_the_chosen_schedules_are_near_the_best(present):
    assert present.mean_loss < 1.1


def test_they_are_for_the_products_of_random_layers_too():
    swept = score(load(names=SWEPT))
    assert swept.errors["tensor"] < 1.25
    assert swept.mean_loss < 1.1


def test_the_fit_finds_the_prices_that_made_the_timings():
    truth = {"tensorFixed": 900.0, "tensorMmaColumn": 0.3, "streamIssue": 0.2}
    made = {}
    for each in estimate(TIMINGS, truth)[0]:
        made.setdefault(each.problem, {})[each.schedule] = each.seen
    assert fit(made, list(truth)) == pytest.approx(truth, rel=0.03)


@pytest.mark.parametrize(
    "name",
    [
        "linear/f16/4x384x384",
        "linear/tf32/4x128x128/norm",
        "mlp/f16/384x32x64x32",
        "sweep/conv/f16/16x50x48-24/11s2d1",
    ],
)
def test_a_timed_chain_has_a_launch_for_each_link(name, tmp_path):
    favourite = pick_schedules([name])[0]
    model = tmp_path / "chain.mlir"
    model.write_text(PROBLEMS[name].write([f"schedule({favourite.schedule})"] * LINKS))
    plan = ferrule("compile", model, "--precision", "tf32", "--emit", "tile").stdout
    assert favourite.schedule in plan
    assert plan.partition("plan.sequence run")[2].count("plan.launch") == LINKS
