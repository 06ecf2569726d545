"""Fits prices to timings. The formulas are the compiler's, which gives each estimate with its slopes."""

import json
import math
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from locations import HOME
from price_problems import PROBLEMS

# For each problem, the nanoseconds of each schedule.
Timings = dict[str, dict[str, float]]
Prices = Mapping[str, float]

ITERATIONS = 8
# How firmly a price is held to its present value, so that one which the timings say little about stays put.
STIFFNESS = 0.1


@dataclass(frozen=True)
class Estimate:
    problem: str
    family: str
    schedule: str
    ns: float
    # The part of that for weights which arrive late from memory. The timed ones stay in the L2 cache.
    unseen: float
    slopes: list[float]

    @property
    def seen(self) -> float:
        return self.ns - self.unseen


def ask_compiler(
    schedules: Mapping[str, Sequence[str] | None], prices: Prices | None = None, slopes: Sequence[str] = ()
) -> tuple[list[Estimate], dict[str, float]]:
    """The estimates for these schedules of each problem, or for all of them, and the table that was used."""
    text = ""
    for number, (name, own) in enumerate(schedules.items()):
        wanted = "" if own is None else f"{{tile.schedules = [{', '.join(own)}]}}"
        # The second link is priced, since it follows a launch as nearly all the timed ones do.
        text += PROBLEMS[name].write(["{tile.schedules = []}", wanted], f"problem{number}")
    changes = ",".join(f"{name}={value!r}" for name, value in (prices or {}).items())
    options = [f"prices={changes}"] * bool(changes) + [f"slopes={','.join(slopes)}"] * bool(slopes)
    command = [
        str(HOME / "bin" / "ferrule-opt"),
        f"--tile-print-prices={' '.join(options)}",
        "-o",
        "/dev/null",
    ]
    printed = subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, check=True).stdout
    fusions: list[dict[str, Any]] = [json.loads(line) for line in printed.splitlines()[1::2]]
    estimates = [
        Estimate(name, **each)
        for name, fusion in zip(schedules, fusions, strict=True)
        for each in fusion["estimates"]
    ]
    return estimates, fusions[0]["prices"]


def estimate(
    timings: Timings, prices: Prices | None = None, slopes: Sequence[str] = ()
) -> tuple[list[Estimate], dict[str, float]]:
    return ask_compiler({name: list(own) for name, own in timings.items()}, prices, slopes)


def _errors(timings: Timings, estimates: Sequence[Estimate]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The error in the logarithm of each time, and its weight: only a family's fast schedules get chosen."""
    measured = np.array([timings[each.problem][each.schedule] for each in estimates])
    best: dict[tuple[str, str], float] = {}
    for each, ns in zip(estimates, measured, strict=True):
        best[each.problem, each.family] = min(ns, best.get((each.problem, each.family), math.inf))
    weights = np.array([best[each.problem, each.family] for each in estimates]) / measured
    return np.log([each.seen for each in estimates] / measured), weights


def fit(timings: Timings, names: Sequence[str]) -> dict[str, float]:
    """Gauss-Newton on the logarithms of the prices, which keeps them positive."""
    _, table = estimate(timings)
    start = np.log([table[name] for name in names])
    logs = start.copy()
    for _ in range(ITERATIONS):
        estimates, _ = estimate(timings, dict(zip(names, np.exp(logs).tolist(), strict=True)), names)
        errors, weights = _errors(timings, estimates)
        jacobian = np.array([np.array(each.slopes) / each.seen for each in estimates]) * np.exp(logs)
        step = np.linalg.lstsq(
            np.vstack([jacobian * weights[:, None], STIFFNESS * np.eye(len(names))]),
            np.concatenate([-errors * weights, STIFFNESS * (start - logs)]),
            rcond=None,
        )[0]
        logs += step / max(1, np.abs(step).max())
    return {name: float(f"{value:.3g}") for name, value in zip(names, np.exp(logs), strict=True)}


@dataclass(frozen=True)
class Score:
    # By family: the typical factor between an estimate and its timing.
    errors: dict[str, float]
    # By problem: the time of the schedule with the least estimate, over the best time. A product and its
    # norm may also run apart.
    losses: dict[str, float]

    @property
    def mean_loss(self) -> float:
        return math.exp(np.log(list(self.losses.values())).mean())


def score(timings: Timings, prices: Prices | None = None) -> Score:
    estimates, _ = estimate(timings, prices)
    errors, weights = _errors(timings, estimates)
    families = np.array([each.family for each in estimates])
    typical = {
        str(family): math.exp(np.average(errors[own] ** 2, weights=weights[own] ** 2) ** 0.5)
        for family in np.unique(families)
        for own in [families == family]
    }
    # As the compiler does: each family picks a schedule, and these compete, with the generic one last.
    favourites: dict[tuple[str, str], Estimate] = {}
    for each in sorted(estimates, key=lambda each: each.ns):
        favourites.setdefault((each.problem, each.family), each)
    chosen: dict[str, tuple[float, float]] = {}
    for each in sorted(favourites.values(), key=lambda each: (each.family == "generic", each.seen)):
        chosen.setdefault(each.problem, (each.seen, timings[each.problem][each.schedule]))
    losses = {}
    for name, own in timings.items():
        options, best = [chosen[name]], min(own.values())
        if (parts := PROBLEMS[name].apart) and all(part in timings for part in parts):
            options.append((sum(chosen[part][0] for part in parts), sum(chosen[part][1] for part in parts)))
            best = min(best, sum(min(timings[part].values()) for part in parts))
        if len(own) > 1:
            losses[name] = min(options)[1] / best
    return Score(typical, losses)
