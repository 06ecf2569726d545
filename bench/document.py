"""Puts the tables and the charts into the documentation."""

from pathlib import Path

import chart
from results import Results
from tables import SECTIONS

# By section: the file, its description, and what draws it.
CHARTS = {
    "summary": ("peers.svg", "Ferrule's time beside its peers'", chart.draw_summary),
    "conv": ("conv-tflops.svg", "TFLOP/s by layer and epilogue", chart.draw_convs),
}


def splice(document: str, section: str, text: str) -> str:
    """The document with `text` in place of what stood between the section's markers."""
    begin, end = f"<!-- benchmark: {section} -->", f"<!-- /benchmark: {section} -->"
    before, _, rest = document.partition(begin)
    _, found, after = rest.partition(end)
    if not found:
        raise ValueError(f"expected {begin} and, after it, {end}")
    return f"{before}{begin}\n{text}\n{end}{after}"


def check_markers(path: Path) -> None:
    document = path.read_text(encoding="utf-8")
    for section in SECTIONS:
        splice(document, section.name, "")


def write(path: Path, results: Results) -> list[str]:
    """Replaces each section whose workloads were all measured, and returns their names."""
    document = path.read_text(encoding="utf-8")
    whole = [section for section in SECTIONS if section.count_measured(results) == len(section.workloads)]
    for section in whole:
        text = section.render(results)
        if section.name in CHARTS:
            file, description, draw = CHARTS[section.name]
            path.with_name(file).write_text(draw(results), encoding="utf-8")
            text = f"![{description}]({file})\n\n{text}"
        document = splice(document, section.name, text)
    path.write_text(document, encoding="utf-8")
    return [section.name for section in whole]
