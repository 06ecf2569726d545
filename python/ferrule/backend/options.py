"""The `options` of `torch.compile`."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from ferrule.errors import InputError


@dataclass(frozen=True)
class Options:
    device: str = "auto"
    precision: str = "auto"
    tune: bool = False
    target: str | None = None
    # Whether PyTorch runs the ops that Ferrule lacks.
    fallback: bool = True
    # How many compiled models a graph keeps. Each has a workspace on the GPU.
    max_programs: int = 16

    def __post_init__(self) -> None:
        if not isinstance(self.fallback, bool):
            raise InputError(f"fallback must be True or False, got {self.fallback!r}")
        if not (isinstance(self.max_programs, int) and self.max_programs >= 1):
            raise InputError(f"max_programs must be a whole number of at least 1, got {self.max_programs!r}")

    @classmethod
    def of(cls, given: Mapping[str, Any], mode: str | None) -> "Options":
        names = tuple(field.name for field in fields(cls))
        if unknown := sorted(given.keys() - names):
            raise InputError(f"the backend takes the options {names}, got {unknown}")
        return cls(**{"tune": (mode or "").startswith("max-autotune"), **given})

    @property
    def of_compile(self) -> dict[str, Any]:
        """Those that `ferrule.compile` takes."""
        return {"device": self.device, "precision": self.precision, "tune": self.tune, "target": self.target}
