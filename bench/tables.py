"""The results as Markdown tables, section by section. What was not measured is left out."""

import fnmatch
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import bars
from results import FerruleResult, Results
from workload import Workload
from workloads import (
    ATTENTION,
    ATTENTION_BACKWARD,
    BLOCKS,
    COMPARISONS,
    CONVS,
    DECODE,
    DYNAMIC,
    DYNAMIC_NETWORKS,
    FUSIONS,
    GROUPED_CONVS,
    HALF_CONVS,
    IMAGES,
    LARGE,
    LAYERS,
    LINEAR,
    MATMULS,
    MIXED_TRAINING,
    NETWORKS,
    RESNET50_LAYERS,
    TIMM,
    TRAINING,
    TRANSFORMERS,
    WORKLOADS,
)

MISSING = "—"


@dataclass(frozen=True)
class Section:
    name: str
    workloads: Sequence[Workload]
    tables: Callable[[Results], list[str]]

    def count_measured(self, results: Results) -> int:
        return sum(workload.name in results.ferrule for workload in self.workloads)

    def render(self, results: Results) -> str:
        flags = " --all" * any(each.is_heavy for each in self.workloads) + " --tune" * results.tuned
        caption = f"Measured by `python bench/run.py{flags}` on {results.card}"
        has_peer = results.torch and any(each.has_peers for each in self.workloads)
        peer = f", beside PyTorch {results.torch_version}'s CUDA graph" if has_peer else ""
        return "\n\n".join(filter(None, [f"{caption}{peer}.", *self.tables(results)]))


def tflops(name: str, us: float) -> float:
    return WORKLOADS[name].flops / us / 1e6


def mean_times(results: Results, pattern: str) -> list[float | None]:
    """Ferrule's geometric mean and PyTorch's, each only if all the matching workloads are measured."""
    names = fnmatch.filter(WORKLOADS, pattern)
    return [
        statistics.geometric_mean(side[name].steady_us for name in names)
        if side.keys() >= set(names)
        else None
        for side in (results.ferrule, results.torch)
    ]


def format_time(us: float) -> str:
    return f"{us:,.0f}" if us >= 100 else f"{us:.3g}"


def _gigabytes_per_second(name: str, us: float) -> float:
    return WORKLOADS[name].traffic / us / 1e3


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]], title: str = "") -> str:
    """The first column, bars and verdicts are text, and the others numbers. No rows make no table."""
    if not (body := list(rows)):
        return ""
    rule = ["---" if column in (columns[0], "Bar", "Met") else "--:" for column in columns]
    header, *lines = [f"| {' | '.join(cells)} |" for cells in [columns, *body]]
    return "\n".join([*([title, ""] if title else []), header, f"|{'|'.join(rule)}|", *lines])


def _cell(value: float | None, digits: int, unit: str = "") -> str:
    return MISSING if value is None else f"{value:.{digits}f}{unit}"


def _verdict(is_met: bool) -> str:
    return "yes" if is_met else "**no**"


def _lead(ratio: float | None) -> str:
    return MISSING if ratio is None else f"{ratio:.2f}×" if ratio >= 1 else f"**{ratio:.2f}×**"


def _torch_us(results: Results, name: str) -> float | None:
    return results.torch[name].steady_us if name in results.torch else None


def _measured(results: Results, workloads: Iterable[Workload]) -> list[str]:
    return [workload.name for workload in workloads if workload.name in results.ferrule]


def _blocks(results: Results) -> list[str]:
    def row(name: str) -> list[str]:
        ours, theirs = results.ferrule[name], results.torch.get(name)
        speed_up = theirs.steady_us / ours.steady_us if theirs else None
        if limit := bars.BAR_US.get(name):
            bar = [f"≤ {limit} µs", _verdict(ours.steady_us <= limit)]
        else:
            met = _verdict(speed_up >= bars.BLOCK_SPEED_UP) if speed_up else MISSING
            bar = [f"≥ {bars.BLOCK_SPEED_UP}×", met]
        times = [_cell(us, 2) for us in (ours.steady_us, ours.cold_us, _torch_us(results, name))]
        kernels, error = _cell(theirs.kernels if theirs else None, 0), f"{ours.error:.1e}"
        return [f"`{name}`", str(ours.launches), *times, kernels, _cell(speed_up, 1, "×"), error, *bar]

    columns = ["Workload", "Launches", "Ferrule µs", "Cold µs", "PyTorch µs", "PyTorch kernels", "Speed-up"]
    return [_table([*columns, "Error", "Bar", "Met"], map(row, _measured(results, BLOCKS)))]


def _summary(results: Results) -> list[str]:
    rows = []
    for pattern, target in bars.TARGETS.items():
        ours, theirs = mean_times(results, pattern)
        if ours:
            times = [ours, theirs, target.peer, target.floor, target.bar, target.goal]
            lead = min(theirs or target.peer, target.peer) / ours
            cells = [MISSING if us is None else format_time(us) for us in times]
            rows.append([f"`{pattern}`", *cells, _lead(lead)])
    columns = [
        "Workload",
        "Ferrule µs",
        "PyTorch µs",
        "Best peer µs (recorded)",
        "Floor µs",
        "Bar µs",
        "Goal µs",
    ]
    return [_table([*columns, "Lead"], rows)]


def _means(results: Results, *patterns: str) -> str:
    rows = []
    for pattern in patterns:
        (ours, theirs), limit = mean_times(results, pattern), bars.BAR_US[pattern]
        if ours:
            bar = [f"≤ {limit:g} µs", _verdict(ours <= limit)]
            rows.append([f"`{pattern}`", _cell(ours, 2), _cell(theirs, 2), *bar])
    return _table(["Geometric mean of", "Ferrule µs", "PyTorch µs", "Bar", "Met"], rows)


def _rate_pair(results: Results, name: str, rate: Callable[[str, float], float], digits: int) -> list[str]:
    times = (results.ferrule[name].steady_us, _torch_us(results, name))
    return [_cell(us and rate(name, us), digits) for us in times]


def _rates(
    results: Results, workloads: Sequence[Workload], unit: str, rate: Callable[[str, float], float]
) -> str:
    def row(name: str) -> list[str]:
        ours = results.ferrule[name]
        times = [_cell(ours.steady_us, 2), _cell(_torch_us(results, name), 2)]
        rates = _rate_pair(results, name, rate, 1 if rate is tflops else 0)
        return [f"`{name}`", str(ours.launches), *times, *rates, f"{ours.error:.1e}"]

    columns = ["Workload", "Launches", "Ferrule µs", "PyTorch µs", f"Ferrule {unit}", f"PyTorch {unit}"]
    return _table([*columns, "Error"], map(row, _measured(results, workloads)))


def _against_peers(results: Results, family: str) -> str:
    rows = []
    for index, recorded in enumerate(bars.RECORDED_PEER_US[family]):
        name = f"{family}/{index}/bn_relu"
        if ours := results.ferrule.get(name):
            times = [_cell(us, 1) for us in (ours.steady_us, _torch_us(results, name), recorded)]
            verdict = _verdict(ours.steady_us <= recorded)
            label = f"{index}: {RESNET50_LAYERS[index]}"
            rows.append([label, str(ours.launches), *times, f"{ours.error:.1e}", verdict])
    columns = ["Layer", "Launches", "Ferrule µs", "PyTorch µs", "Best peer µs (recorded)", "Error", "Met"]
    return _table(columns, rows, "With BatchNorm and ReLU, no layer may be slower than its best peer:")


def _by_fusion(title: str, fusions: Sequence[str], cell: Callable[[int, str], str]) -> str:
    rows = [
        [str(index), *cells]
        for index in range(len(RESNET50_LAYERS))
        if set(cells := [cell(index, fusion) for fusion in fusions]) != {MISSING}
    ]
    return _table(["Layer", *(f"`{fusion}`" for fusion in fusions)], rows, title)


def _convs(results: Results, family: str, fusions: Sequence[str]) -> list[str]:
    def throughput(index: int, fusion: str) -> str:
        name = f"{family}/{index}/{fusion}"
        return " / ".join(_rate_pair(results, name, tflops, 1)) if name in results.ferrule else MISSING

    def overhead(index: int, fusion: str) -> str:
        bare, fused = (results.ferrule.get(f"{family}/{index}/{each}") for each in ("conv", fusion))
        if not bare or not fused:
            return MISSING
        share, launches = fused.steady_us / bare.steady_us - 1, fused.launches - bare.launches
        text = f"{share:+.1%}" + (f", launches {launches:+}" if launches > 0 else "")
        return f"**{text}**" if share > bars.EPILOGUE_OVERHEAD or launches > 0 else text

    overheads = (
        "What each epilogue adds to the bare convolution's time. "
        f"The bar is {bars.EPILOGUE_OVERHEAD:.0%} and no extra launch; a miss is in bold:"
    )
    return [
        _means(results, f"{family}/*/bn_relu"),
        _against_peers(results, family),
        _by_fusion("TFLOP/s, Ferrule / PyTorch:", fusions, throughput),
        _by_fusion(overheads, fusions[1:], overhead),
    ]


def _matmuls(results: Results) -> list[str]:
    return [_means(results, "bmm/*", "bmm_bf16/*", "gemm/4096"), _rates(results, MATMULS, "TFLOP/s", tflops)]


def _dynamic(results: Results) -> list[str]:
    def row(name: str) -> list[str]:
        ours, static = results.ferrule[name], results.ferrule.get(name.replace("_dynamic", ""))
        static_us, ratio = (static.steady_us, ours.steady_us / static.steady_us) if static else (None, None)
        is_ready = ours.new_shape_ms is not None and ours.new_shape_ms <= bars.NEW_SHAPE_MS
        met = _verdict(is_ready and ratio <= bars.DYNAMIC_SLOWDOWN) if ratio else MISSING
        times = [_cell(us, 2) for us in (ours.steady_us, static_us, _torch_us(results, name))]
        bar = f"≤ {bars.DYNAMIC_SLOWDOWN}×, ≤ {bars.NEW_SHAPE_MS} ms"
        figures = [_cell(ratio, 2, "×"), _cell(ours.new_shape_ms, 2), f"{ours.error:.1e}"]
        return [f"`{name}`", *times, *figures, bar, met]

    columns = ["Workload", "Dynamic µs", "Static µs", "PyTorch µs", "Dynamic / static", "New shape ms"]
    return [_table([*columns, "Error", "Bar", "Met"], map(row, _measured(results, DYNAMIC)))]


def _dynamic_networks(results: Results) -> list[str]:
    times, compiles = [], []
    for each in COMPARISONS:
        ours, static = (results.ferrule.get(workload.name) for workload in (each.dynamic, each.static))
        name = f"`{each.dynamic.name.partition('/')[2]}`"
        if ours:
            times.append([name, *_against_static(ours, static)])
        if ours and static and (seconds := _compile_against_static(ours, static)):
            compiles.append([name, *seconds])
    columns = ["Workload", "Dynamic µs", "Static µs", "Dynamic / static", "New shape ms", "Error", "Bound"]
    title = (
        "Seconds from the module to the artifact with an empty cache, as import + compiler. "
        f"A dynamic compile may take {bars.DYNAMIC_COMPILE_SLOWDOWN}× a static one's time:"
    )
    return [
        _table([*columns, "Bar", "Met"], times),
        _table(["Traced at", "Dynamic", "Static", "Dynamic / static", "Met"], compiles, title),
    ]


def _against_static(ours: FerruleResult, static: FerruleResult | None) -> list[str]:
    ratio = ours.steady_us / static.steady_us if static else None
    is_ready = ours.new_shape_ms is not None and ours.new_shape_ms <= bars.NETWORK_NEW_SHAPE_MS
    return [
        *(format_time(result.steady_us) if result else MISSING for result in (ours, static)),
        _cell(ratio, 2, "×"),
        _cell(ours.new_shape_ms, 2),
        *(MISSING if error is None else f"{error:.1e}" for error in (ours.error, ours.error_bound)),
        f"≤ {bars.DYNAMIC_SLOWDOWN}×, ≤ {bars.NETWORK_NEW_SHAPE_MS} ms",
        _verdict(is_ready and ratio <= bars.DYNAMIC_SLOWDOWN) if ratio else MISSING,
    ]


def _compile_against_static(ours: FerruleResult, static: FerruleResult) -> list[str]:
    """Nothing unless both were timed."""
    parts = [
        (each.import_seconds, each.compile_seconds)
        for each in (ours, static)
        if each.import_seconds and each.compile_seconds
    ]
    if len(parts) < 2:
        return []
    ratio = sum(parts[0]) / sum(parts[1])
    verdict = _verdict(ratio <= bars.DYNAMIC_COMPILE_SLOWDOWN)
    return [*("{:.1f} + {:.1f}".format(*pair) for pair in parts), _cell(ratio, 2, "×"), verdict]


def _grouped_convs(results: Results) -> list[str]:
    return [_rates(results, GROUPED_CONVS, "GB/s", _gigabytes_per_second)]


def _bar(name: str, ours: FerruleResult, speed_up: float | None) -> list[str]:
    if least := bars.NETWORK_SPEED_UP.get(name):
        return [f"≥ {least:g}×", _verdict(speed_up >= least) if speed_up else MISSING]
    if name not in bars.BAR_US:
        return [MISSING, MISSING]
    bar, is_met = f"≤ {bars.BAR_US[name]} µs", ours.steady_us <= bars.BAR_US[name]
    if most := bars.NETWORK_LAUNCHES.get(name):
        bar, is_met = f"{bar}, ≤ {most} launches", is_met and ours.launches <= most
    return [bar, _verdict(is_met)]


def _network_times(results: Results, workloads: Sequence[Workload]) -> str:
    def row(name: str) -> list[str]:
        ours, graph, inductor = results.ferrule[name], _torch_us(results, name), results.inductor_us.get(name)
        lead = min((us / ours.steady_us for us in (graph, inductor) if us), default=None)
        times = [MISSING if us is None else format_time(us) for us in (ours.steady_us, graph, inductor)]
        errors = [MISSING if error is None else f"{error:.1e}" for error in (ours.error, ours.error_bound)]
        bar = _bar(name, ours, graph and graph / ours.steady_us)
        return [f"`{name}`", str(ours.launches), *times, _lead(lead), *errors, *bar]

    columns = ["Workload", "Launches", "Ferrule µs", "PyTorch µs", "Inductor µs", "Lead"]
    return _table([*columns, "Error", "Bound", "Bar", "Met"], map(row, _measured(results, workloads)))


def _network_section(name: str, workloads: Sequence[Workload]) -> Section:
    return Section(name, workloads, lambda results: [_network_times(results, workloads)])


def _attention_section(name: str, workloads: Sequence[Workload], pattern: str) -> Section:
    return Section(
        name,
        workloads,
        lambda results: [_means(results, pattern), _rates(results, workloads, "TFLOP/s", tflops)],
    )


def _layers(results: Results) -> list[str]:
    def row(name: str) -> list[str]:
        ours, theirs = results.ferrule[name], _torch_us(results, name)
        speed_up = theirs and theirs / ours.steady_us
        times = [_cell(us, 1) for us in (ours.steady_us, theirs)]
        figures = [_lead(speed_up), f"{ours.error:.1e}"]
        return [f"`{name}`", str(ours.launches), *times, *figures, *_bar(name, ours, speed_up)]

    columns = ["Workload", "Launches", "Ferrule µs", "PyTorch µs", "Speed-up", "Error", "Bar", "Met"]
    return [_table(columns, map(row, _measured(results, LAYERS)))]


def _compile_costs(results: Results) -> str:
    rows = []
    for name in _measured(results, NETWORKS):
        seconds, peak = results.ferrule[name].compile_seconds, results.ferrule[name].compile_bytes
        if seconds:
            gigabytes = peak / 1e9 if peak else None  # Not every system reports it.
            is_met = seconds <= bars.COMPILE_SECONDS and (gigabytes or 0) <= bars.COMPILE_GIGABYTES
            rows.append([f"`{name}`", _cell(seconds, 1), _cell(gigabytes, 2), _verdict(is_met)])
    title = f"Compiling may take {bars.COMPILE_SECONDS} s and {bars.COMPILE_GIGABYTES} GB of host memory:"
    return _table(["Workload", "Seconds", "Peak GB", "Met"], rows, title)


SUMMARY = Section(
    "summary",
    [WORKLOADS[name] for pattern in bars.TARGETS for name in fnmatch.filter(WORKLOADS, pattern)],
    _summary,
)
SECTIONS = [
    SUMMARY,
    Section("blocks", BLOCKS, _blocks),
    Section("conv", CONVS, lambda results: _convs(results, "conv", FUSIONS)),
    Section(
        "conv_nhwc_f16", HALF_CONVS, lambda results: _convs(results, "conv_nhwc_f16", ["conv", "bn_relu"])
    ),
    Section("matmul", MATMULS, _matmuls),
    Section("dynamic", DYNAMIC, _dynamic),
    Section("dynamic_networks", DYNAMIC_NETWORKS, _dynamic_networks),
    Section("grouped", GROUPED_CONVS, _grouped_convs),
    Section(
        "networks", NETWORKS, lambda results: [_network_times(results, NETWORKS), _compile_costs(results)]
    ),
    _attention_section("attention", ATTENTION, "sdpa/*"),
    _attention_section("attention_backward", ATTENTION_BACKWARD, "sdpa_backward/*"),
    Section("linear", LINEAR, lambda results: [_rates(results, LINEAR, "TFLOP/s", tflops)]),
    Section("layers", LAYERS, _layers),
    _network_section("transformers", TRANSFORMERS),
    _network_section("decode", DECODE),
    _network_section("images", IMAGES),
    _network_section("large", LARGE),
    _network_section("training", TRAINING),
    _network_section("mixed_training", MIXED_TRAINING),
    _network_section("timm", TIMM),
]
