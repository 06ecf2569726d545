"""What a sweep has measured: its JSON file, and its summary."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from results import save_whole

THRESHOLDS = (0.75, 0.9)


@dataclass(frozen=True)
class Row:
    layer: str
    ferrule_us: float
    torch_us: float
    error: float
    kernels: tuple[tuple[str, str], ...]  # the name and the family of each launch's

    @property
    def speed(self) -> float:
        """As a multiple of PyTorch's."""
        return self.torch_us / self.ferrule_us

    def __str__(self) -> str:
        kernels = ", ".join(f"{name} ({family})" for name, family in self.kernels)
        times = f"{self.ferrule_us:.1f} µs, PyTorch {self.torch_us:.1f} µs"
        return f"{self.speed:5.2f}×  {self.layer}\n        {times}: {kernels}"


@dataclass(frozen=True)
class Report:
    card: str
    seed: int
    rows: list[Row] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)  # by layer

    def save(self, path: Path) -> None:
        save_whole(path, json.dumps(asdict(self), indent=1))

    def summary(self, worst: int) -> str:
        lines = [f"failed  {layer}\n        {cause}" for layer, cause in self.failures.items()]
        lines += map(str, sorted(self.rows, key=lambda row: row.speed)[:worst])
        lines.append(f"Seed {self.seed} on {self.card}: {len(self.rows)} timed, {len(self.failures)} failed.")
        if speeds := [row.speed for row in self.rows]:
            counts = [f"{sum(speed < least for speed in speeds)} under {least}×" for least in THRESHOLDS]
            mean = statistics.geometric_mean(speeds)
            lines.append(f"Speed over PyTorch's graph: geometric mean {mean:.2f}×, {', '.join(counts)}.")
        return "\n".join(lines)
