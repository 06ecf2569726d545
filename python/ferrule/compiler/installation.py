"""Finds the native tools, and the parts of the CUDA Toolkit that they need."""

import functools
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from ferrule.errors import CompileError

_PACKAGE = Path(__file__).resolve().parents[1]
# The variable that names each part, and its places in a CUDA Toolkit. A wheel has it in the first.
_TOOLKIT_PARTS = {
    "FERRULE_PTXAS": ["bin/ptxas"],
    "FERRULE_LIBDEVICE": ["nvvm/libdevice/libdevice.10.bc"],
    "FERRULE_NVRTC": ["lib/libnvrtc.so.13", "lib64/libnvrtc.so"],
    "FERRULE_CUPTI": ["lib/libcupti.so.13", "lib64/libcupti.so.13", "extras/CUPTI/lib64/libcupti.so"],
}
_SYSTEM_TOOLKIT = Path("/usr/local/cuda")
_WHEEL_TOOLKIT = "nvidia/cu13"
_OLDEST_TOOLKIT = (12, 1)


def find(relative: str) -> Path:
    """Looks in FERRULE_HOME, else in the wheel, else in the checkout's build/."""
    if home := os.environ.get("FERRULE_HOME"):
        homes = [Path(home).resolve()]
    else:
        homes = [_PACKAGE / "native", _PACKAGE.parents[1] / "build"]
    for path in (folder / relative for folder in homes):
        if path.is_file():
            return path
    raise CompileError(
        f"cannot find {relative} in {' or '.join(map(str, homes))}; "
        "install Ferrule's wheel, or set FERRULE_HOME to a build"
    )


def environment() -> dict[str, str]:
    """This process's environment, pointed at NVIDIA's wheels for what no CUDA Toolkit has, or has too old."""
    variables = dict(os.environ)
    toolkits = [Path(variables[name]) for name in ("CUDA_HOME", "CUDA_PATH") if variables.get(name)]
    if ptxas := shutil.which("ptxas"):
        toolkits.append(Path(ptxas).resolve().parent.parent)
    toolkits.append(_SYSTEM_TOOLKIT)
    for name, places in _TOOLKIT_PARTS.items():
        first = next((root for root in toolkits if any((root / place).is_file() for place in places)), None)
        if first is None or _is_too_old(first):
            candidates = (Path(folder, _WHEEL_TOOLKIT, places[0]).absolute() for folder in sys.path)
            if found := next(filter(os.path.isfile, candidates), None):
                variables.setdefault(name, str(found))
    return variables


@functools.cache
def _is_too_old(toolkit: Path) -> bool:
    try:
        printed = subprocess.run(
            [toolkit / "bin/ptxas", "--version"], capture_output=True, check=False
        ).stdout
    except OSError:
        return False
    release = re.search(rb"release (\d+)\.(\d+)", printed)
    return bool(release and tuple(map(int, release.groups())) < _OLDEST_TOOLKIT)
