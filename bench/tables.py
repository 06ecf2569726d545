"""Results as Markdown tables: one shape for networks, one for single layers and one for dynamic shapes.

A table is given what its rows are named after, all of it measured. A column with no figure is left out.
"""

import fnmatch
from collections.abc import Mapping, Sequence
from statistics import geometric_mean

from comparison import Times, floor_of, mean_of, times_of
from results import FerruleResult, Results
from workloads import COMPARISONS, DYNAMIC, GROUPED_CONVS, WORKLOADS

MISSING = "—"

Row = Mapping[str, str]  # by column

# By dynamic workload, the static compile of the same sizes.
STATIC_TWINS = {each.name: each.name.replace("_dynamic", "") for each in DYNAMIC} | {
    each.dynamic.name: each.static.name for each in COMPARISONS
}


def networks(results: Results, names: Sequence[str]) -> str:
    def row(name: str) -> Row:
        ours = results.ferrule[name]
        return {
            "Workload": f"`{name}`",
            **_against_peers(times_of(results, name)),
            "Floor µs": _time(floor_of(results, name)),
            "Launches": str(ours.launches),
            "Error": _cell(ours.error, ".1e"),
            "Bound": _cell(ours.error_bound, ".1e"),
        }

    compiles = _compile_costs([results.ferrule[name] for name in names])
    return _table([row(name) for name in names]) + compiles


def networks_with_mean(results: Results, names: Sequence[str]) -> str:
    table = networks(results, names)
    if not (leads := _leads([times_of(results, name) for name in names])):
        return table
    return (
        f"{table}\n\nOver the faster peer, the geometric mean of {len(leads)} leads is "
        f"{geometric_mean(leads):.2f}×. The least is {min(leads):.2f}×, and the greatest {max(leads):.2f}×."
    )


def layers(results: Results, patterns: Sequence[str]) -> str:
    """A pattern's row has the geometric means of its workloads, and the worst of their leads and errors."""

    def row(pattern: str) -> Row:
        names = fnmatch.filter(WORKLOADS, pattern)
        group = [times_of(results, name) for name in names]
        mean = mean_of(group)
        return {
            "Workload": f"`{pattern}`",
            **_against_peers(mean),
            "Least lead": _lead(min(_leads(group)) if len(group) > 1 and mean.lead else None),
            "Floor µs": _time(floor_of(results, pattern)),
            "Rate": _rate(names, mean.ferrule),
            "Error": _cell(max(results.ferrule[name].error for name in names), ".1e"),
        }

    return _table([row(pattern) for pattern in patterns])


def dynamic(results: Results, names: Sequence[str]) -> str:
    def row(name: str) -> Row:
        ours, static = results.ferrule[name], results.ferrule.get(STATIC_TWINS[name])
        return {
            "Workload": f"`{name.removeprefix('dynamic_networks/')}`",
            "Dynamic µs": _time(ours.steady_us),
            "Static µs": _time(static.steady_us if static else None),
            "Dynamic / static": f"{ours.steady_us / static.steady_us:.2f}×" if static else MISSING,
            "PyTorch µs": _time(times_of(results, name).torch),
            "New shape ms": _cell(ours.new_shape_ms, ".2f"),
            "Error": _cell(ours.error, ".1e"),
            "Bound": _cell(ours.error_bound if WORKLOADS[name].is_network else None, ".1e"),
            "Compile s": _import_and_compile(ours),
            "Static compile s": _import_and_compile(static),
        }

    return _table([row(name) for name in names])


def _table(rows: Sequence[Row]) -> str:
    """The first column is text, and the others are numbers."""
    columns = [column for column in rows[0] if any(row[column] != MISSING for row in rows)]
    header, *body = [
        f"| {' | '.join(cells)} |" for cells in [columns, *([row[key] for key in columns] for row in rows)]
    ]
    return "\n".join([header, f"|---|{'--:|' * (len(columns) - 1)}", *body])


def _cell(value: float | None, style: str) -> str:
    return MISSING if value is None else format(value, style)


def _time(us: float | None) -> str:
    return _cell(us, ",.0f" if us and us >= 100 else ".3g")


def _lead(ratio: float | None) -> str:
    """A loss is in bold."""
    return MISSING if ratio is None else f"{ratio:.2f}×" if ratio >= 1 else f"**{ratio:.2f}×**"


def _leads(group: Sequence[Times]) -> list[float]:
    return [each.lead for each in group if each.lead]


def _against_peers(times: Times) -> Row:
    return {
        "Ferrule µs": _time(times.ferrule),
        "PyTorch µs": _time(times.torch),
        "Inductor µs": _time(times.inductor),
        "Recorded µs": _time(times.recorded),
        "Lead": _lead(times.lead),
    }


def _rate(names: Sequence[str], us: float) -> str:
    """Memory bounds a grouped convolution, so its rate is in bytes."""
    workloads = [WORKLOADS[name] for name in names]
    if all(each in GROUPED_CONVS for each in workloads):
        return f"{geometric_mean(each.traffic for each in workloads) / us / 1e3:,.0f} GB/s"
    if all(each.flops for each in workloads):
        return f"{geometric_mean(each.flops for each in workloads) / us / 1e6:.0f} TFLOP/s"
    return MISSING


def _compile_costs(measured: Sequence[FerruleResult]) -> str:
    """A paragraph to follow a table, if any compile was timed."""
    if not (seconds := [each.compile_seconds for each in measured if each.compile_seconds]):
        return ""
    peak = max(each.compile_bytes or 0 for each in measured)  # Not every system reports it.
    memory = f", in at most {peak / 1e9:.1f} GB of host memory" if peak else ""
    return f"\n\nCompiling one from `net` IR takes {min(seconds):.1f} to {max(seconds):.1f} s{memory}."


def _import_and_compile(result: FerruleResult | None) -> str:
    if not result or not result.import_seconds or not result.compile_seconds:
        return MISSING
    return f"{result.import_seconds:.1f} + {result.compile_seconds:.1f}"
