"""Puts the tables and the chart into the documentation."""

from pathlib import Path

import chart
from results import Results
from sections import SECTIONS

CHART_FILE = "peers.svg"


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
    """Replaces each section whose workloads were all measured, redraws the chart, and names the sections."""
    document = path.read_text(encoding="utf-8")
    whole = [section for section in SECTIONS if section.is_measured(results)]
    for section in whole:
        document = splice(document, section.name, section.render(results))
    path.write_text(document, encoding="utf-8")
    if svg := chart.draw(document):
        path.with_name(CHART_FILE).write_text(svg, encoding="utf-8")
    return [section.name for section in whole]
