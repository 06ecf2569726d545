"""The results as Markdown, and their place in the documentation."""

from collections.abc import Iterable
from dataclasses import dataclass

from time_ferrule import FerruleResult
from time_torch import TorchResult
from workloads import Workload

BEGIN, END = "<!-- benchmark -->", "<!-- /benchmark -->"
HEADER = (
    "| Workload | Launches | Ferrule µs | Cold µs | PyTorch µs | PyTorch kernels "
    "| Speed-up | Error | Bar | Met |\n"
    "|---|--:|--:|--:|--:|--:|--:|--:|---|---|"
)


@dataclass(frozen=True)
class Row:
    workload: Workload
    ferrule: FerruleResult
    torch: TorchResult

    def __str__(self) -> str:
        ferrule, torch, bar = self.ferrule, self.torch, self.workload.bar
        cells = [
            f"`{self.workload.name}`",
            str(ferrule.launches),
            f"{ferrule.steady_us:.2f}",
            f"{ferrule.cold_us:.2f}",
            f"{torch.steady_us:.2f}",
            str(torch.kernels),
            f"{torch.steady_us / ferrule.steady_us:.1f}×",
            f"{ferrule.error:.1e}",
            str(bar),
            "yes" if bar.is_met(ferrule.steady_us, torch.steady_us) else "**no**",
        ]
        return f"| {' | '.join(cells)} |"


def render(rows: Iterable[Row], card: str, torch_version: str) -> str:
    caption = f"Measured by `python bench/run.py` on {card}, beside PyTorch {torch_version}'s CUDA graph."
    return "\n".join([caption, "", HEADER, *map(str, rows)])


def splice(document: str, table: str) -> str:
    """The document with `table` in place of what stood between the markers."""
    before, _, rest = document.partition(BEGIN)
    _, found, after = rest.partition(END)
    if not found:
        raise ValueError(f"expected {BEGIN} and, after it, {END}")
    return f"{before}{BEGIN}\n{table}\n{END}{after}"
