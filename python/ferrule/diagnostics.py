"""What the native tool reports under `--diagnostics json`."""

import enum
import json
from collections.abc import Mapping
from dataclasses import dataclass, field


class Code(str, enum.Enum):
    """As include/ferrule/Analysis/Diagnostics.h defines them."""

    DIMENSION_CANNOT_VARY = "dimension-cannot-vary"
    NEAR_F16_RANGE = "near-f16-range"
    TOOLKIT_MISSING = "toolkit-missing"
    TOOLKIT_TOO_OLD = "toolkit-too-old"
    WEIGHTS_MISSING = "weights-missing"


@dataclass(frozen=True)
class Diagnostic:
    """`text` is for people, and its wording may change. Programs go by `code` and `arguments`."""

    severity: str
    text: str
    code: str | None = None
    arguments: Mapping[str, str] = field(default_factory=dict)


def read_diagnostics(stderr: str) -> list[Diagnostic]:
    """A line that is not a record, such as one from a crash or from the driver, counts as a warning."""
    return [_read_line(line) for line in stderr.split("\n") if line.strip()]


def _read_line(line: str) -> Diagnostic:
    try:
        record = json.loads(line)
        return Diagnostic(record["severity"], record["text"], record["code"], record["arguments"])
    except (KeyError, TypeError, ValueError):
        return Diagnostic("warning", line)
