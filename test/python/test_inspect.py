"""`ferrule inspect` describes a model."""

from harness import models
from harness.driver import compile_artifact, ferrule, inspect, write
from harness.dtypes import BF16, F16, I1
from harness.program import Program


def test_lists_tensors():
    p = Program()
    x, gain = p.input(2, 3, dtype=F16, name="x"), p.weight(dtype=F16, name="gain")
    p.output(y=p.cast(x * gain, BF16), above=p.compare("gt", x, gain), same=p.input(5, dtype=I1, name="mask"))
    report = inspect(write(p).model)

    def listed(role):
        return [(tensor["name"], tensor["dtype"], tensor["shape"]) for tensor in report[role]]

    assert listed("inputs") == [("x", "f16", [2, 3]), ("mask", "i1", [5])]
    assert listed("outputs") == [("y", "bf16", [2, 3]), ("above", "i1", [2, 3]), ("same", "i1", [5])]
    assert listed("weights") == [("gain", "f16", [])]


def test_describes_kernels_and_launches():
    report = inspect(write(models.network()).model)
    names = [kernel["name"] for kernel in report["kernels"]]
    launches = report["launches"] + report["prepare_launches"]
    assert sorted(names) == sorted({launch["kernel"] for launch in launches})
    assert all(launch["label"] for launch in launches)
    for kernel in report["kernels"]:
        assert kernel["family"] in ("generic", "stream", "tiled", "tensor")
        assert kernel["blocks"] % kernel["cluster"] == 0
        assert 1 <= kernel["threads"] <= 1024
        assert 1 <= kernel["registers"] <= 255
        assert 0 <= kernel["shared_bytes"] <= 227 * 1024
    assert report["workspace_bytes"] > 0
    assert report["target"].startswith("sm_")


def test_artifact_reads_like_its_source():
    artifact = compile_artifact(models.network(), "--strip")
    assert inspect(artifact) == inspect("model.mlir", "--precision", "strict")


def test_text_names_the_tensors():
    text = ferrule("inspect", write(models.dense_layer()).model).stdout
    assert all(name in text for name in ("sample", "fc.weight", "fc.bias"))


def test_dot_draws_every_dependency():
    model = write(models.network()).model
    edges = sum(len(launch["after"]) for launch in inspect(model)["launches"])
    drawing = ferrule("inspect", model, "--dot").stdout
    assert drawing.startswith("digraph")
    assert drawing.count("->") >= edges > 0
