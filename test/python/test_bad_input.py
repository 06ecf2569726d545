"""Models beyond the limits, scarce memory and disk space, odd names, and models changed at random."""

import json
import os
import re
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from safetensors.numpy import load_file

import mutate
from harness import models
from harness.chains import LINKS, chain
from harness.driver import assert_refused, compile_artifact, ferrule, inspect, outputs_of, write
from harness.program import Program
from harness.stub_driver import stub_driver
from locations import FERRULE

COMPILE = ["compile", "model.mlir", "--random-weights", "-o", "model.ferrule"]


def dot_of(length):
    a, b, y = f"tensor<1x{length}xf32>", f"tensor<{length}x1xf32>", "tensor<1x1xf32>"
    return f"""func.func @main(%a: {a}, %b: {b}) -> {y} {{
        %y = net.matmul %a, %b : ({a}, {b}) -> {y}
        return %y : {y}
    }}"""


def relu_of(shape):
    body = "%y = net.relu %x : !t\nreturn %y : !t"
    return f"!t = tensor<{shape}xf32>\nfunc.func @main(%x: !t) -> !t {{\n{body} }}"


def nested_loops(depth, count):
    """Around one launch."""
    header = "%y{0} = net.loop %x{0} count {2} : (!t) -> !t {{ ^bb0(%i{0}: tensor<i64>, %x{1}: !t):"
    return "\n".join(
        [
            "!t = tensor<4xf32>\nfunc.func @main(%x0: !t) -> !t {",
            *(header.format(level, level + 1, count) for level in range(depth)),
            f"%y{depth} = net.tanh %x{depth} : !t",
            *(f"net.yield %y{level} : !t }}" for level in range(depth, 0, -1)),
            "return %y0 : !t }",
        ]
    )


# A model that is within a limit, one that is beyond it, and the message.
LIMITS = {
    "rank": (relu_of("x".join("2" * 16)), relu_of("x".join("2" * 17)), "at most 16 dimensions"),
    "empty": (relu_of("3x1"), relu_of("3x0"), "non-empty"),
    "index": (dot_of(2**20), dot_of(2**31 + 1), "32 bits"),
    "elements": (relu_of(f"{2**15}x{2**15}"), relu_of(f"{2**24}x{2**24 + 1}"), r"2\^48 elements"),
    "overflow": (relu_of("4x4"), relu_of(f"{2**32}x{2**32}"), r"2\^48 elements"),
    "ops": (chain("elementwise", 99_998), chain("elementwise", 100_000), "at most 100000 ops"),
    "nesting": (nested_loops(50, 1), nested_loops(200, 1), "more than 200 deep"),
    "passes": (nested_loops(1, 1000), nested_loops(1, 2**20 + 1), "1048576"),
    "launches": (nested_loops(2, 100), nested_loops(4, 2**20), "at most 1048576"),
}


@pytest.mark.parametrize("limit", LIMITS)
def test_limit(limit):
    within, beyond, message = LIMITS[limit]
    Path("model.mlir").write_text(beyond)
    assert_refused(*COMPILE, under=["prlimit", "--cpu=5"], saying=[message, r"model\.mlir"])
    assert not Path("model.ferrule").exists()
    Path("model.mlir").write_text(within)
    assert "tile.func" in ferrule("compile", "model.mlir", "--emit", "thread").stdout


def measure_compile(text):
    """Processor seconds, which other processes disturb less than the clock's, and peak memory."""
    Path("model.mlir").write_text(text)
    with subprocess.Popen([FERRULE, *COMPILE], env=os.environ | {"FERRULE_CACHE_DIR": os.devnull}) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss


@pytest.mark.parametrize("kind", LINKS)
def test_ten_times_the_ops_cost_at_most_fifteen_times_as_much(kind):
    """Noise only adds, so the least of a few measurements counts."""
    short, long = [measure_compile(chain(kind, 1000)) for _ in range(2)], []
    for _ in range(3):
        long.append(measure_compile(chain(kind, 10_000)))
        ratios = [min(each[i] for each in long) / min(each[i] for each in short) for i in range(2)]
        if max(ratios) <= 15:
            break
    assert max(ratios) <= 15, (short, long)


def assert_keeps_file_on_a_full_disk(path, *command):
    """A limit on the size of files stands in for the disk: a write takes a part, and the next fails."""
    ferrule(*command)
    path, limit = Path(path), 100_000
    assert path.stat().st_size > limit
    path.write_bytes(b"old")
    before = set(path.parent.iterdir())
    full = ["env", "--block-signal=XFSZ", "prlimit", f"--fsize={limit}"]
    assert_refused(*command, under=full, saying=["cannot write", re.escape(path.name)])
    assert path.read_bytes() == b"old"
    assert set(path.parent.iterdir()) == before


@pytest.mark.parametrize(
    ("path", "command"),
    [
        ("model.ferrule", ["compile", "--random-weights", "-o", "model.ferrule"]),
        ("out/y.npy", ["run", "--device", "sim", "--output", "out"]),
        ("saved.safetensors", ["run", "--device", "sim", "--checkpoint", "saved.safetensors"]),
    ],
    ids=["artifact", "npy", "checkpoint"],
)
def test_full_disk(path, command):
    p = Program()
    p.output(y=p.input(30_000) * p.weight(30_000))
    assert_keeps_file_on_a_full_disk(path, *command, write(p).model)


@pytest.mark.gpu
def test_full_disk_for_a_trace():
    artifact = compile_artifact(models.network())
    assert_keeps_file_on_a_full_disk("t.json", "profile", artifact, "--steps", 400, "--trace", "t.json")


@pytest.mark.parametrize("driver", ["stub", pytest.param("real", marks=pytest.mark.gpu)])
def test_out_of_device_memory(driver):
    Path("model.mlir").write_text(models.too_large_for_any_gpu())
    old = [Path("output0.npy"), Path("saved.safetensors")]
    for path in old:
        path.write_bytes(b"old")
    assert_refused(
        *["run", "model.mlir", "--device", "cuda", "--output", ".", "--checkpoint", "saved.safetensors"],
        env=stub_driver(90) if driver == "stub" else {},
        saying=[r"allocating \d+ bytes on the GPU", "out of memory"],
    )
    assert [path.read_bytes() for path in old] == [b"old", b"old"]


# Each would end a string, a comment or a line, or leave a folder, in some format.
ODD_NAMES = ['marker"]; a -> b; //', "marker\\", "marker\n.entry a() {}", "*/ marker {0} %s", "../marker/é\t"]


def write_model_with(name):
    """Gives the name, which is bytes, to the function, an input, an output, a weight and an op."""
    text = '"' + "".join(f"\\{byte:02X}" for byte in name) + '"'
    Path("model.mlir").write_text(f"""
        !t = tensor<4xf32>
        func.func @{text}(%x: !t {{net.name = {text}}}) -> (!t {{net.name = {text}}}) {{
          %w = net.weight {text} : !t
          %y = net.add %x, %w : (!t, !t) -> !t loc({text})
          return %y : !t
        }}""")


@pytest.mark.parametrize("name", ODD_NAMES, ids=range(len(ODD_NAMES)))
def test_names_stay_text(name):
    def drawing_without_labels():
        return re.sub(r'"(\\.|[^"\\\n])*"', '""', ferrule("inspect", "model.mlir", "--dot").stdout)

    def ptx():
        return ferrule("compile", "model.mlir", "--emit", "ptx").stdout

    write_model_with(b"plain")
    plain_drawing, plain_ptx = drawing_without_labels(), ptx()
    write_model_with(name.encode())
    assert drawing_without_labels() == plain_drawing
    assert ptx() == plain_ptx

    report = inspect("model.mlir")
    assert [report[role][0]["name"] for role in ("inputs", "outputs", "weights")] == [name] * 3
    assert report["launches"][0]["label"] == name
    outputs = outputs_of("run", "model.mlir", "--device", "sim", "--checkpoint", "saved.safetensors")
    assert list(outputs) == list(load_file("saved.safetensors")) == [name]
    assert [path.parent for path in Path().rglob("*marker*")] == [Path("outputs")]


def test_names_that_are_not_utf8_give_valid_json():
    write_model_with(b"a\xff\0b")
    report = subprocess.run([FERRULE, "inspect", "model.mlir", "--json"], capture_output=True, check=True)
    assert json.loads(report.stdout.decode())["inputs"][0]["name"] == "a\ufffd\0b"


def test_changed_models_compile_or_are_refused():
    outcomes = Counter(mutate.judge(FERRULE, seed, Path()) for seed in range(60))
    assert outcomes.keys() == {"compiled", "refused"}
    assert outcomes["compiled"] >= 20


@pytest.mark.parametrize("script", ["kill -ABRT $$", "exit 1"], ids=["abort", "no_message"])
def test_a_changed_model_that_fails_otherwise_is_kept(script):
    compiler = Path("compiler").resolve()
    compiler.write_text(f"#!/bin/sh\n{script}\n")
    compiler.chmod(0o755)
    assert "mutant-0.mlir exits with" in mutate.judge(compiler, 0, Path())
    assert "func.func" in Path("mutant-0.mlir").read_text()
