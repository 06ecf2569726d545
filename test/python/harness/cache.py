"""Looks at the kernel cache, which each test has to itself."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from harness.driver import ferrule, write


@dataclass(frozen=True)
class Compilation:
    compiled: int
    hits: int
    artifact: bytes
    is_from_cache: bool


def compile_counting(program, *flags, **options):
    """Compiles to model.ferrule, in a new process."""
    files = write(program)
    process = ferrule(
        "compile", files.model, *files.weights, "-o", "model.ferrule", "--stats", *flags, **options
    )
    stats = json.loads(process.stdout)
    artifact = Path("model.ferrule").read_bytes()
    return Compilation(stats["kernels_compiled"], stats["cache_hits"], artifact, stats["artifact_from_cache"])


def info(**options):
    return json.loads(ferrule("cache", "info", "--json", **options).stdout)


def folder():
    return Path(os.environ["FERRULE_CACHE_DIR"])


def entries(kind):
    return sorted(folder().glob(f"*.{kind}"))
