"""Writes the files that the readers' fuzzers start from: seeds.py FERRULE SCHEMA FOLDER."""

import json
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ARRAYS = {
    "F32": np.arange(6, dtype=np.float32).reshape(2, 3),
    "F16": np.ones((1, 2, 2), np.float16),
    "F64": np.array(0.5),
    "I32": np.zeros((0, 3), np.int32),
    "I64": np.arange(3),
    "BOOL": np.array([True, False]),
}
HEADER_BYTES = 32


def write_npy(folder: Path) -> None:
    arrays = ARRAYS | {
        "fortran": np.asfortranarray(ARRAYS["F32"]),
        "big": ARRAYS["F32"].astype(">f4"),
    }
    for name, array in arrays.items():
        for version in (1, 2, 3):
            with (folder / f"{name}-{version}").open("wb") as file:
                np.lib.format.write_array(file, array, (version, 0))


def write_safetensors(folder: Path) -> None:
    for dtype, array in (ARRAYS | {"BF16": ARRAYS["F16"]}).items():
        entry = {"dtype": dtype, "shape": array.shape, "data_offsets": [0, array.nbytes]}
        header = json.dumps({"__metadata__": {"a": "b"}, "w": entry, "\u00e9": entry}).encode()
        (folder / dtype).write_bytes(struct.pack("<Q", len(header)) + header + array.tobytes())


def without_code(artifact: bytes, schema: str, scratch: Path) -> bytes:
    """An artifact's program, less the bytes that the reader does not look into."""
    (scratch / "program.bin").write_bytes(artifact[HEADER_BYTES:])
    flatc = ["flatc", "--strict-json", "-o", str(scratch)]
    subprocess.run([*flatc, "-t", "--raw-binary", schema, "--", scratch / "program.bin"], check=True)
    program = json.loads((scratch / "program.json").read_text())
    for kernel in program["kernels"]:
        kernel.update(cubin=[0], ptx="p")
    (scratch / "program.json").write_text(json.dumps(program))
    subprocess.run([*flatc, "-b", "--force-defaults", schema, scratch / "program.json"], check=True)
    return (scratch / "program.bin").read_bytes()


def write_artifacts(folder: Path, ferrule: str, schema: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        for model in sorted(Path(__file__).with_name("models").glob("*.mlir")):
            path = folder / f"{model.stem}.ferrule"
            options = ["--random-weights", "--strip", "--target", "sm_90a"]
            subprocess.run([ferrule, "compile", model, "-o", path, *options], check=True)
            (folder / model.stem).write_bytes(without_code(path.read_bytes(), schema, Path(scratch)))


def main(ferrule: str, schema: str, output: str) -> None:
    folders = {name: Path(output, name) for name in ("Artifact", "Npy", "Safetensors")}
    for folder in folders.values():
        folder.mkdir(parents=True, exist_ok=True)
    write_npy(folders["Npy"])
    write_safetensors(folders["Safetensors"])
    write_artifacts(folders["Artifact"], ferrule, schema)


if __name__ == "__main__":
    main(*sys.argv[1:])
