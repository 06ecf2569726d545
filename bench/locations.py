"""Where the repository and the build are."""

import os
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[1]
EXAMPLES = REPOSITORY / "examples"
HOME = Path(os.environ.get("FERRULE_HOME", REPOSITORY / "build")).resolve()
FERRULE = HOME / "bin" / "ferrule"
LIBRARY = HOME / "lib" / "libferrule_runtime.so"
