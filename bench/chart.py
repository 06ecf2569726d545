"""Draws the results as SVG."""

import math
from html import escape

from bars import TARGETS
from results import Results
from tables import format_time, mean_times, tflops
from workloads import CONVS, FUSIONS, RESNET50_LAYERS

# Mid-tones on no background, which show on light and dark pages.
INK, FERRULE, TORCH, PEER = "#7d8590", "#2f81f7", "#d9822b", "#a371f7"

COLUMNS, HEADER = 3, 34
LEFT, TOP, BOTTOM = 36, 24, 26  # the margins of a panel
BAR, PITCH, PLOT_HEIGHT = 7, 18, 130
PLOT_WIDTH = PITCH * len(RESNET50_LAYERS)
PANEL_WIDTH, PANEL_HEIGHT = LEFT + PLOT_WIDTH + 8, TOP + PLOT_HEIGHT + BOTTOM

Rates = dict[str, float]  # by workload


def draw_summary(results: Results) -> str:
    """Three bars for each target, in two columns. The slowest of the three has the full length."""
    label_width, length, column_width, thickness, pitch = 175, 160, 395, 11, 44
    rows, parts = math.ceil(len(TARGETS) / 2), []
    for index, (pattern, target) in enumerate(TARGETS.items()):
        ours, theirs = mean_times(results, pattern)
        times = {colour: us for colour, us in [(FERRULE, ours), (PEER, target.peer), (TORCH, theirs)] if us}
        x, y = index // rows * column_width + label_width, HEADER + index % rows * pitch
        parts.append(
            f'<text x="{x - 8}" y="{y + 21}" text-anchor="end" font-size="12">{escape(target.label)}</text>'
        )
        for place, (colour, us) in enumerate(times.items()):
            width, top = length * us / max(times.values()), y + place * (thickness + 1)
            parts += [
                f'<rect x="{x}" y="{top}" width="{width:.1f}" height="{thickness}" fill="{colour}"/>',
                f'<text x="{x + width + 4:.1f}" y="{top + 9}">{format_time(us)}</text>',
            ]
    legend = [
        _legend(385, FERRULE, "Ferrule"),
        _legend(460, PEER, "Best peer on record"),
        _legend(615, TORCH, "PyTorch's CUDA graph"),
    ]
    return _svg(2 * column_width, HEADER + rows * pitch, f"Microseconds on {results.card}", [*legend, *parts])


def draw_convs(results: Results) -> str:
    """The TFLOP/s of the f32 convolutions: a panel for each fusion, two bars for each layer."""
    ours, theirs = (
        {each.name: tflops(each.name, side[each.name].steady_us) for each in CONVS if each.name in side}
        for side in (results.ferrule, results.torch)
    )
    ticks = _ticks(max([*ours.values(), *theirs.values()]))
    width, height = COLUMNS * PANEL_WIDTH, HEADER + math.ceil(len(FUSIONS) / COLUMNS) * PANEL_HEIGHT
    title = f"TFLOP/s by ResNet-50 layer: batch 32, f32 NCHW, {results.card}"
    parts = [
        _legend(width - 170, FERRULE, "Ferrule"),
        _legend(width - 90, TORCH, "PyTorch") if theirs else "",
    ]
    for index, fusion in enumerate(FUSIONS):
        row, column = divmod(index, COLUMNS)
        x, y = column * PANEL_WIDTH + LEFT, HEADER + row * PANEL_HEIGHT + TOP + PLOT_HEIGHT
        parts += [f'<g transform="translate({x} {y})">', *_panel(fusion, ours, theirs, ticks), "</g>"]
    return _svg(width, height, title, parts)


def _svg(width: int, height: int, title: str, parts: list[str]) -> str:
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="11" fill="{INK}">'
    )
    return "\n".join(
        [opening, f'<text x="8" y="18" font-size="14">{escape(title)}</text>', *parts, "</svg>\n"]
    )


def _ticks(highest: float) -> list[float]:
    """Round values from zero to at least `highest`, in five steps or fewer."""
    power = 10.0 ** math.floor(math.log10(highest / 5))
    step = next(factor * power for factor in (1, 2, 5, 10, 20) if 5 * factor * power >= highest)
    return [step * count for count in range(math.ceil(highest / step) + 1)]


def _legend(x: int, colour: str, label: str) -> str:
    swatch = f'<rect x="{x}" y="8" width="11" height="11" fill="{colour}"/>'
    return f'{swatch}<text x="{x + 16}" y="18" font-size="13">{label}</text>'


def _panel(fusion: str, ours: Rates, theirs: Rates, ticks: list[float]) -> list[str]:
    """The origin is the plot's lower left corner."""

    def rise(value: float) -> str:
        return f"{-PLOT_HEIGHT * value / ticks[-1]:.1f}"

    def bars(rates: Rates, offset: int, colour: str) -> str:
        outline = "".join(
            f"M{layer * PITCH + offset} 0V{rise(rates[name])}h{BAR}V0z"
            for layer in range(len(RESNET50_LAYERS))
            if (name := f"conv/{layer}/{fusion}") in rates
        )
        return f'<path fill="{colour}" d="{outline}"/>'

    grid = "".join(f"M0 {rise(tick)}h{PLOT_WIDTH}" for tick in ticks)
    values = "".join(f'<text x="-5" y="{rise(tick)}" dy="4">{tick:g}</text>' for tick in ticks)
    layers = "".join(
        f'<text x="{layer * PITCH + PITCH // 2}" y="14">{layer}</text>'
        for layer in range(len(RESNET50_LAYERS))
    )
    title = " + ".join(dict.fromkeys(["conv", *fusion.split("_")]))
    return [
        f'<text y="{-PLOT_HEIGHT - 8}" font-size="13" font-weight="bold">{title}</text>',
        f'<path stroke="{INK}" stroke-opacity=".3" d="{grid}"/>',
        f'<g text-anchor="end">{values}</g>',
        f'<g text-anchor="middle">{layers}</g>',
        bars(ours, PITCH // 2 - BAR, FERRULE),
        bars(theirs, PITCH // 2, TORCH),
    ]
