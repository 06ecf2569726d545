"""Times schedules on a GPU, and fits the prices of the cost models to those timings."""

import argparse
import gzip
import json
import re
from collections.abc import Collection, Sequence
from pathlib import Path

import torch

from locations import REPOSITORY
from price_fit import Score, Timings, estimate, fit, score
from price_problems import ATTENTION, JOINED, PROBLEMS, SINGLE
from price_timing import collect

# Each file has the timings of one card. Prices that are fitted together come from the same one.
DATA = [REPOSITORY / "bench" / f"prices-{name}.json.gz" for name in ("h200", "h100", "sweep")]
# The prices that put the families on one scale. None changes the order of one family's schedules.
SCALE = (
    "launch|(rows|stream|tensor)Fixed|genericByte|rowsElement|directInstruction"
    "|stream(Row|UnpackedByte|PooledElement)|tensorShortTileByte"
)
# Those of the tensor-core kernels with two anchors, which have problems of their own.
JOINS = "chain.*|tensorRowOp.*"


def load(paths: Sequence[Path] = DATA, names: Collection[str] = PROBLEMS) -> Timings:
    files: list[Timings] = [json.loads(gzip.decompress(path.read_bytes()))["timings"] for path in paths]
    return {name: own for timings in files for name, own in timings.items() if name in names}


def select(timings: Timings, pattern: str) -> dict[str, float]:
    """The prices whose names match. One of 0 is switched off for the target."""
    return {
        name: value for name, value in estimate(timings)[1].items() if re.fullmatch(pattern, name) and value
    }


def report(title: str, result: Score) -> None:
    errors = ", ".join(f"{family} {error:.2f}×" for family, error in result.errors.items())
    worst = max(result.losses, key=result.losses.__getitem__)
    print(f"{title}: typical error {errors}")
    print(f"  chosen over best: {result.mean_loss:.3f} on average, {result.losses[worst]:.2f} for {worst}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=["collect", "fit"])
    parser.add_argument(
        "--data", type=Path, help="a file of timings; by default, `fit` takes the recorded ones"
    )
    parser.add_argument("--only", default="", help="collect the problems that match this regular expression")
    parser.add_argument("--seconds", type=float, default=600, help="stop collecting after this long")
    parser.add_argument("--prices", help="fit the prices that match this regular expression, to all problems")
    options = parser.parse_args()
    if options.command == "collect":
        if not options.data:
            parser.error("collect needs --data")
        if not (names := [name for name in PROBLEMS if re.search(options.only, name)]):
            parser.error("no problem matches --only")
        timings = collect(names, options.seconds)
        data = {"device": torch.cuda.get_device_name(), "timings": timings}
        options.data.write_bytes(gzip.compress(json.dumps(data, indent=0).encode(), mtime=0))
        print(f"{sum(map(len, timings.values()))} timings of {len(timings)} problems")
        return
    for pattern, problems in (
        [(options.prices, PROBLEMS)]
        if options.prices
        else [(SCALE, SINGLE), (JOINS, JOINED), ("attention.*", ATTENTION)]
    ):
        timings = load([options.data] if options.data else DATA, problems)
        if not (present := select(timings, pattern)):
            parser.error("no price matches --prices")
        fitted = fit(timings, list(present))
        for name, value in fitted.items():
            print(f"PRICE({name}, {value:g}) // was {present[name]:g}")
        report("Present prices", score(timings))
        report("Fitted prices", score(timings, fitted))


if __name__ == "__main__":
    main()
