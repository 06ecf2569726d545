"""Configures lit. Pass --param build=FOLDER and --param llvm=FOLDER to use other tools."""

import os
from pathlib import Path

import lit.formats

# lit runs this file with `config` and `lit_config` already defined.
settings, parameters = globals()["config"], globals()["lit_config"].params
root = Path(__file__).resolve().parents[2]
build = Path(parameters.get("build", root / "build")).resolve()
llvm = parameters.get("llvm", "/usr/lib/llvm-22/bin")

settings.name = "Ferrule"
settings.test_format = lit.formats.ShTest()
settings.suffixes = [".mlir", ".test"]
settings.test_exec_root = str(build / "test" / "lit")
settings.environment["PATH"] = os.pathsep.join([str(build / "bin"), llvm, os.environ["PATH"]])
settings.environment["FERRULE_CACHE_DIR"] = str(build / "test" / "cache")
settings.substitutions += [
    ("%root", str(root)),
    ("%build", str(build)),
    ("%llvm_include", str(Path(llvm).parent / "include")),
]
