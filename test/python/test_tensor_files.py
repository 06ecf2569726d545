"""The driver reads every form of .npy and safetensors, and names what is wrong with a bad one."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from harness import models
from harness.accuracy import assert_matches_twin
from harness.driver import assert_refused, outputs_of, run, write
from harness.dtypes import BF16, F16, F32
from harness.program import Program

FLOAT16, FLOAT32 = "(?i)f(loat)?16", "(?i)f(loat)?32"


def rewrite(name, change):
    Path(name).write_bytes(change(Path(name).read_bytes()))


def run_command(program):
    return ["run", *write(program), "--device", "reference"]


# .npy


@pytest.mark.parametrize("dtype", [F32, F16], ids=["f32", "f16"])
@pytest.mark.parametrize(
    ("byte_order", "layout", "version"), [("<", "C", 1), (">", "C", 2), ("<", "F", 3), (">", "F", 1)]
)
def test_npy_forms(dtype, byte_order, layout, version):
    command = run_command(models.negation(2, 3, 5, dtype=dtype))
    values = np.arange(30.0).reshape(2, 3, 5)
    stored = values.astype(np.dtype(dtype.npy_type).newbyteorder(byte_order), order=layout)
    with Path("sample.npy").open("wb") as file:
        np.lib.format.write_array(file, stored, version=(version, 0))
    np.testing.assert_array_equal(outputs_of(*command)["y"], -values, strict=True)


def test_bf16_input_is_rounded_to_nearest_even():
    command = run_command(models.negation(3, dtype=BF16))
    np.save("sample.npy", np.float32([1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20]))
    assert outputs_of(*command)["y"].tolist() == [-1, -(1 + 2**-6), -(1 + 2**-7)]


def test_output_names_cannot_leave_the_directory():
    p = Program()
    p.outputs["../a b/c_1-2.d"] = p.neg(p.input(2))
    assert_matches_twin(p, run(p, "sim"))
    assert [path.name for path in Path("outputs").iterdir()] == ["..%2Fa%20b%2Fc_1-2.d.npy"]


@pytest.mark.parametrize(
    ("array", "facts"),
    [
        pytest.param(np.zeros((3, 41), np.float32), ["37", "41"], id="size"),
        pytest.param(np.zeros((37, 3), np.float32), [r"3\D+37", r"37\D+3"], id="transposed"),
        pytest.param(np.zeros(111, np.float32), ["37", "111"], id="rank"),
        pytest.param(np.zeros((3, 37), np.float16), [FLOAT32, FLOAT16], id="float16"),
        pytest.param(np.zeros((3, 37), np.float64), ["f64|float64|f8"], id="float64"),
        pytest.param(np.zeros((3, 37), np.int32), ["i32|int32|i4"], id="int32"),
    ],
)
def test_npy_of_the_wrong_type(array, facts):
    command = run_command(models.negation(3, 37))
    np.save("sample.npy", array)
    assert_refused(*command, saying=["sample", *facts])


@pytest.mark.parametrize(
    ("change", "facts"),
    [
        pytest.param(lambda _: b"", [], id="empty"),
        pytest.param(lambda data: data[:40], ["truncated"], id="cut_in_header"),
        pytest.param(lambda data: data[:-1], ["truncated"], id="cut_in_data"),
        pytest.param(lambda data: b"PK" + data[2:], [], id="magic"),
        pytest.param(lambda data: data[:6] + b"\x09" + data[7:], ["version"], id="version"),
        pytest.param(lambda data: data[:8] + b"\xff\xff" + data[10:], [], id="header_length"),
        pytest.param(lambda data: data.replace(b"'shape'", b"'shade'"), [], id="no_shape"),
        pytest.param(lambda data: data.replace(b"(3, 37)", b"(3,-37)"), [], id="negative_size"),
        pytest.param(
            lambda data: data.replace(b"37), }" + b" " * 18, b"9" * 20 + b"), }"), [], id="huge_size"
        ),
    ],
)
def test_damaged_npy(change, facts):
    command = run_command(models.negation(3, 37))
    rewrite("sample.npy", change)
    assert_refused(*command, saying=[r"sample\.npy", *facts])


@pytest.mark.parametrize("name", ["sample.npy", "weights.safetensors", "model.mlir"])
def test_missing_file(name):
    command = run_command(models.dense_layer())
    Path(name).unlink()
    assert_refused(*command, saying=[name])


# safetensors


def test_safetensors_with_metadata_and_other_tensors():
    program = models.dense_layer()
    files = write(program)
    tensors = safetensors.torch.load_file("weights.safetensors") | {"steps": torch.tensor(7)}
    safetensors.torch.save_file(tensors, "checkpoint.safetensors", metadata={"format": "pt"})
    flags = ["--weights", "checkpoint.safetensors", "--device", "sim", "--precision", "strict"]
    assert_matches_twin(program, outputs_of("run", files.model, *files.inputs, *flags))


@pytest.mark.parametrize(
    ("bias", "facts"),
    [
        pytest.param({}, [], id="missing"),
        pytest.param({"fc.bias": torch.zeros(23)}, ["19", "23"], id="size"),
        pytest.param({"fc.bias": torch.zeros(19).int()}, [FLOAT32, "(?i)i(nt)?32"], id="type"),
    ],
)
def test_weight_that_does_not_fit(bias, facts):
    command = run_command(models.dense_layer())
    safetensors.torch.save_file({"fc.weight": torch.zeros(19, 37), **bias}, "weights.safetensors")
    assert_refused(*command, saying=[r"fc\.bias", *facts])


def with_bias_entry(**fields):
    def change(data):
        end = 8 + struct.unpack_from("<Q", data)[0]
        header = json.loads(data[8:end])
        header["fc.bias"] |= fields
        text = json.dumps(header).encode()
        return struct.pack("<Q", len(text)) + text + data[end:]

    return change


@pytest.mark.parametrize(
    ("change", "facts"),
    [
        pytest.param(lambda _: b"", [], id="empty"),
        pytest.param(lambda data: data[:40], ["truncated"], id="cut_in_header"),
        pytest.param(lambda data: data[:-1], ["truncated"], id="cut_in_data"),
        pytest.param(lambda data: b"\xff" * 8 + data[8:], [], id="header_length"),
        pytest.param(lambda data: data[:8] + b"?" + data[9:], [], id="not_json"),
        pytest.param(with_bias_entry(data_offsets=[0, 8]), [r"fc\.bias"], id="too_few_bytes"),
        pytest.param(with_bias_entry(data_offsets=[76, 0]), [r"fc\.bias"], id="reversed_offsets"),
        pytest.param(with_bias_entry(data_offsets=[-76, 0]), [r"fc\.bias"], id="negative_offset"),
        pytest.param(with_bias_entry(data_offsets=[2**62, 2**62 + 76]), [], id="far_offsets"),
        pytest.param(with_bias_entry(shape="19"), [r"fc\.bias"], id="shape_is_text"),
    ],
)
def test_damaged_safetensors(change, facts):
    command = run_command(models.dense_layer())
    rewrite("weights.safetensors", change)
    assert_refused(*command, saying=[r"weights\.safetensors", *facts])
