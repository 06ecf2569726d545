"""The CUDA Toolkit that the tests compile with."""

import os
import shutil

from locations import REPOSITORY


def find_ptxas():
    toolkits = [os.environ.get("CUDA_HOME", "/usr/local/cuda"), REPOSITORY / ".deps" / "nvidia" / "cu13"]
    folders = os.pathsep.join([os.environ["PATH"], *(f"{toolkit}/bin" for toolkit in toolkits)])
    return os.environ.get("FERRULE_PTXAS") or shutil.which("ptxas", path=folders)
