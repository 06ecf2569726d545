"""The report of `ferrule profile`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any


@dataclass(frozen=True)
class KernelTime:
    """One launch of the graph, as `ferrule profile --json` reports it. Shares are fractions of 1."""

    launch: int
    kernel: str
    label: str
    calls: int
    us: float
    share: float
    bytes: int
    flops: int
    bandwidth_share: float
    arithmetic_share: float
    # In a training step: "forward", "loss", "backward", "optimiser", or two of these joined by "+".
    phase: str = ""


@dataclass(frozen=True)
class MemoryUse:
    weight_bytes: int
    prepared_bytes: int
    workspace_bytes: int
    port_bytes: int
    total_bytes: int

    def __str__(self) -> str:
        return ", ".join(
            f"{name.removesuffix('_bytes')} {size / 1e6:.1f} MB" for name, size in vars(self).items()
        )


@dataclass(frozen=True)
class Profile:
    """Where the time of a replay goes, slowest launch first. It prints as a table."""

    device: str
    steps: int
    step_us: float
    kernels: tuple[KernelTime, ...]
    memory: MemoryUse

    @classmethod
    def from_json(cls, text: str) -> "Profile":
        report = json.loads(text)
        report["kernels"] = tuple(KernelTime(**_known(KernelTime, entry)) for entry in report["kernels"])
        report["memory"] = MemoryUse(**_known(MemoryUse, report["memory"]))
        return cls(**_known(cls, report))

    def table(self, top: int = 10) -> str:
        """The `top` slowest launches."""
        has_phases = len({each.phase for each in self.kernels}) > 1
        rows = [
            f"{each.us:10.2f} {each.share:6.1%} {each.calls:6} {each.bandwidth_share:9.0%} "
            f"{each.arithmetic_share:10.0%}  {each.kernel} ({each.label})"
            + (f" [{each.phase}]" if has_phases else "")
            for each in self.kernels[:top]
        ]
        if rest := self.kernels[top:]:
            us, share = sum(each.us for each in rest), sum(each.share for each in rest)
            rows.append(f"{us:10.2f} {share:6.1%}  in {len(rest)} more")
        title = f"{self.step_us:.1f} µs a step on {self.device}, over {self.steps} steps"
        header = f"{'µs':>10} {'Share':>6} {'Calls':>6} Bandwidth Arithmetic  Kernel (layers)"
        return "\n".join([title, header, *rows, f"Memory: {self.memory}"])

    def __str__(self) -> str:
        return self.table()


def _known(kind: Any, entries: Mapping[str, Any]) -> dict[str, Any]:
    return {field.name: entries[field.name] for field in fields(kind) if field.name in entries}
