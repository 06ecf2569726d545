"""Whether this machine can time anything."""

import torch

from locations import FERRULE, LIBRARY


def why_not_ready() -> str | None:
    if not torch.cuda.is_available():
        return "this needs a GPU and a CUDA build of PyTorch"
    for path in (FERRULE, LIBRARY):
        if not path.exists():
            return f"there is no {path}; build it, or set FERRULE_HOME"
    return None
