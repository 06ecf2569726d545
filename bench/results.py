"""What a run has measured, and its JSON file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path


def save_whole(path: Path, text: str) -> None:
    """Replaces the file in one step, so that a run that is cut off leaves a whole one."""
    draft = path.with_name(f"{path.name}.draft")
    draft.write_text(text + "\n")
    draft.replace(path)


@dataclass(frozen=True)
class FerruleResult:
    launches: int
    steady_us: float
    error: float
    cold_us: float | None = None
    error_bound: float | None = None
    compile_seconds: float | None = None
    compile_bytes: int | None = None
    new_shape_ms: float | None = None
    import_seconds: float | None = None


@dataclass(frozen=True)
class TorchResult:
    steady_us: float
    kernels: int | None = None


@dataclass(frozen=True)
class Results:
    """The dictionaries are by workload."""

    card: str
    torch_version: str
    tuned: bool
    ferrule: dict[str, FerruleResult] = field(default_factory=dict)
    torch: dict[str, TorchResult] = field(default_factory=dict)
    inductor_us: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        save_whole(path, json.dumps(asdict(self), indent=1))

    @staticmethod
    def load(path: Path) -> "Results":
        fields = json.loads(path.read_text())
        try:
            for side, kind in [("ferrule", FerruleResult), ("torch", TorchResult)]:
                fields[side] = {name: kind(**result) for name, result in fields[side].items()}
            return Results(**fields)
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError("it was not written by --json") from error
