"""ONNX files: external data, damage, and the command that reads them."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest

import ferrule
from ferrule.from_onnx import import_model
from harness.driver import python_command
from harness.onnx_models import assert_close, normal, parse, scaling


@pytest.fixture
def external():
    """A model in a folder of its own, with its weight in `data.bin`."""
    Path("model").mkdir()
    onnx.save(scaling(), "model/m.onnx", save_as_external_data=True, location="data.bin", size_threshold=0)
    return Path("model/m.onnx")


def relocate(path, location):
    model = onnx.load(path, load_external_data=False)
    next(e for e in model.graph.initializer[0].external_data if e.key == "location").value = location
    path.write_bytes(model.SerializeToString())


def test_external_data_survives_the_upgrade_of_an_older_opset(external):
    model = onnx.load(external, load_external_data=False)
    model.opset_import[0].version = 11
    external.write_bytes(model.SerializeToString())
    np.testing.assert_array_equal(import_model(external, {"N": 1}).network.weights["w"], normal(4))


def test_external_data_is_read(external):
    np.testing.assert_array_equal(import_model(external, {"N": 1}).network.weights["w"], normal(4))


@pytest.mark.parametrize("way", ["relative", "absolute", "linked file", "linked folder"])
def test_external_data_outside_the_folder_is_refused(external, way):
    outside = Path(shutil.move("model/data.bin", "data.bin")).absolute()
    Path("model/link").symlink_to(outside)
    Path("model/up").symlink_to(outside.parent)
    locations = {"relative": "../data.bin", "linked file": "link", "linked folder": "up/data.bin"}
    relocate(external, locations.get(way, str(outside)))
    with pytest.raises(ferrule.ModelError, match="outside the model's folder"):
        import_model(external, {"N": 1})


def test_a_model_and_its_data_may_link_into_one_folder(external):
    Path("blobs").mkdir()
    for index, path in enumerate([external, Path("model/data.bin")]):
        path.symlink_to(path.rename(f"blobs/{index}").absolute())
    np.testing.assert_array_equal(import_model(external, {"N": 1}).network.weights["w"], normal(4))


def test_external_data_must_be_whole(external):
    with pytest.raises(ferrule.ModelError, match="is not loaded"):
        import_model(onnx.load(external, load_external_data=False), {"N": 1})
    Path("model/data.bin").write_bytes(b"1234")
    with pytest.raises(ferrule.ModelError, match="truncated"):
        import_model(external, {"N": 1})
    Path("model/data.bin").unlink()
    with pytest.raises(ferrule.ModelError, match="is not a file"):
        import_model(external, {"N": 1})


def test_a_truncated_file_is_refused():
    model = scaling()
    del model.opset_import[1:]
    data, path = model.SerializeToString(), Path("m.onnx")
    for length in range(len(data)):
        path.write_bytes(data[:length])
        with pytest.raises(ferrule.ModelError, match="damaged or truncated"):
            import_model(path, {"N": 1})


def test_a_damaged_file_raises_only_errors_of_ferrule():
    text = """g (float[1, 2, 4] x) => (float[] y) {
        c = Conv<pads = [1, 1], auto_pad = "NOTSET">(x, w)
        s = Shape(c)  r = Reshape(c, s)  y = Softsign(r) }"""
    data, path = parse(text, w=normal(1, 2, 1)).SerializeToString(), Path("m.onnx")
    refusals = 0
    for place in range(len(data)):
        for flip in (1, 8, 0x80):
            path.write_bytes(data[:place] + bytes([data[place] ^ flip]) + data[place + 1 :])
            try:
                import_model(path)
            except ferrule.Error:
                refusals += 1
    assert refusals > len(data)


@pytest.mark.parametrize(
    ("arguments", "saying"),
    [
        (["empty.onnx"], "not an ONNX model"),
        (["folder.onnx"], "Is a directory"),
        (["model/m.onnx", "--dim", "N=x"], "NAME=SIZE"),
        (["model/m.onnx", "--dim", f"N={10**30}"], "at most"),
    ],
)
@pytest.mark.usefixtures("external")
def test_the_command_names_the_cause_of_a_failure(arguments, saying):
    Path("empty.onnx").touch()
    Path("folder.onnx").mkdir()
    result = python_command("run", *arguments)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert saying in line


@pytest.mark.parametrize("name", ["m.onnx", "M.ONNX"])
def test_the_command_runs_an_onnx_file(external, name):
    external = external.rename(external.with_name(name))
    np.save("x.npy", normal(3, 4))
    flags = ["--dim", "N=3", "--device", "sim", "--input", "x=x.npy", "--output", "out"]
    assert python_command("run", external, *flags).returncode == 0
    assert_close(np.load("out/y.npy"), normal(3, 4) * normal(4))
