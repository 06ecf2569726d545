"""When tensor cores are used, and what TF32 may and may not do to f32 values."""

from dataclasses import replace

import numpy as np
import pytest

from cases import CASES
from cases.table import assemble
from harness.accuracy import assert_matches_twin, twins_of
from harness.driver import ferrule, run, write
from harness.dtypes import BF16, F16, F32
from harness.program import Program


@pytest.mark.parametrize("name", ["conv.tiled.3x3", "conv.tiled.stem_last", "matmul.tiled.primes"])
@pytest.mark.parametrize(
    ("dtype", "precision", "expected"),
    [(F32, "tf32", True), (F32, "strict", False), (F16, "strict", True), (BF16, "tf32", True)],
    ids=["tf32", "strict", "f16", "bf16"],
)
def test_only_strict_f32_avoids_tensor_cores(name, dtype, precision, expected):
    program, _ = assemble(replace(CASES[name], dtypes=[dtype], on_integers=False))
    ptx = ferrule("compile", write(program).model, "--precision", precision, "--emit", "ptx").stdout
    assert ("wgmma.mma_async" in ptx) == expected


def each_way_to_load(p, tensor):
    """Contractions of operands that are packed, copied, gathered and computed."""
    x, weight = (lambda *shape, declare=declare: tensor(declare, shape) for declare in (p.input, p.weight))
    last = {"channels_last": True}
    return p.output(
        packed=p.linear(x(128, 64), weight(64, 64)),
        inputs=p.matmul(x(128, 64), x(64, 64)),
        lhs_turned=p.matmul(x(64, 128), x(64, 64), transpose_lhs=True),
        rhs_turned=p.matmul(x(128, 64), x(64, 64), transpose_rhs=True),
        odd=p.matmul(x(131, 67), x(67, 61)),
        conv=p.conv(x(2, 32, 10, 10), weight(32, 32, 3, 3)),
        conv_last=p.conv(x(2, 10, 10, 32), weight(32, 32, 3, 3), **last),
        pointwise=p.conv(x(2, 64, 8, 8), x(64, 64, 1, 1)),
        second_layer=p.conv(p.conv(x(2, 32, 10, 10), weight(32, 32, 3, 3)), weight(32, 32, 3, 3)),
    )


@pytest.mark.parametrize("target", ["sm_90a", "sm_80"])
def test_tf32_rounds_without_bias(device, target):
    """Tensor cores drop the low bits, which alone would make positive products 3e-4 too small per operand."""
    program = each_way_to_load(Program(), lambda declare, shape: declare(*shape, within=(1, 2)))
    results = run(program, device, "--target", target, precision="tf32")
    biases = {name: np.mean(results[name] / twin - 1) for name, twin in twins_of(program).items()}
    assert all(abs(bias) < 5e-5 for bias in biases.values()), biases


@pytest.mark.parametrize("target", ["sm_90a", "sm_80"])
def test_tf32_keeps_a_nan_whose_bits_are_all_set(device, target):
    """The GPU's own NaN. Rounding it as an integer would carry into the sign, and leave zero."""

    def tensor(declare, shape):
        values = np.ones(shape, np.float32)
        values.view(np.uint32).flat[0] = 0x7FFFFFFF
        return declare(of=values)

    program = each_way_to_load(Program(), tensor)
    assert_matches_twin(program, run(program, device, "--target", target, precision="tf32"), precision="tf32")


@pytest.mark.parametrize(
    "options",
    [
        "columns = 16, drain = direct, limit = 6",  # each block keeps its columns, and its weights
        "columns = 16, drain = bulk, limit = 7",  # its tiles' column values are loaded ahead
        "columns = 48, drain = staged, limit = 4, multicast = 2",
    ],
)
def test_a_persistent_kernel_gives_the_same_bits_on_a_smaller_gpu(options):
    """The simulator has few multiprocessors under an odd seed."""
    p = Program(F16)

    def body(x, weight, bias):
        return (
            p.contract(x, lambda m, _n, k: (m, k), weight, lambda _m, n, k: (n, k), (1100, 48), over=[32])
            + bias
        )

    schedule = f"#tile.gemm<rows = 64, depth = 16, stages = 4, consumers = 1, {options}>"
    program = p.output(y=p.fusion(schedule, body, p.input(1100, 32), p.weight(48, 32), p.weight(48)))
    assert "persistent = " in ferrule("compile", write(program).model, "--emit", "thread").stdout
    large, small = (run(program, "sim", "--seed", seed) for seed in (0, 1))
    assert_matches_twin(program, small)
    np.testing.assert_array_equal(large["y"], small["y"])
