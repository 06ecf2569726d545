"""compute-sanitizer finds nothing on any kernel path."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from cases import CASES
from cases.table import assemble
from harness.accuracy import assert_accurate, twins_of
from harness.driver import run
from harness.dtypes import F16, F32

TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
SANITIZER = shutil.which("compute-sanitizer") or shutil.which("compute-sanitizer", path=TOOLKIT / "bin")

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.sanitizer,
    pytest.mark.skipif(not SANITIZER, reason="compute-sanitizer is not installed"),
]

# Each program holds the cases whose names match. Those called `tiled` may use TF32.
PROGRAMS = {
    "elementwise": r"elementwise\.(broadcasting|many_blocks|select)|view\.(slices|pad|concat|transpose)",
    "generic_contractions": r"conv\.generic\.(2d_uneven|transposed_1d)|matmul\.generic\.(batches|thin)",
    "stream_convs": r"conv\.stream\.(1d_primes|1d_weights_as_inputs|2d_groups|transposed_1d|deep|wide)",
    "stream_matmuls": r"matmul\.stream\.(transposes|batches|vector|few_rows|deep)",
    "stream_stashes": r"schedule\.stashed\.(one_chunk|many_chunks|ragged_depth_and_channels)",
    "short_rows": r"row\.(tiny|warp|block)\.(reductions|normalizers)|row\.axes\.first|pool\.1d_ceil",
    "wide_loads": r"view\.(large_transposes|concat_in_runs)|schedule\.several_rows",
    "long_rows": r"row\.(beyond_registers|split)\.special_values|row\.axes\.long_columns",
    "scans_and_sorts": r"index\.(scan\.(block|across)|ranks\.(middle|merged|split)|scatter\.sorted)",
    "tiled_images": r"image\.(instance_norm|group_norm\.groups_of_10)|phases\.(4x4_then_conv|3x3_last)",
    "conv_tails": r"block\.conv_(norm_mish_(primes|one_group|many_groups)|batch_norm_relu)",
    "linear_tails": r"block\.linear_(layer_norm|log_softmax|max|softmax_over_rows|mean_square)",
    "full_size_blocks": r"block\.policy_(1x1024to1024x4|2x384to768x6)",
    "networks": r"block\.(unet|attention)|graph\.(parallel_branches|long_chain)",
    "tiled_convs": r"conv\.tiled\.(pointwise_ragged|3x3_strided|odd_channels|stem_unpadded)(_last)?",
    "tiled_matmuls": r"matmul\.tiled\.(ragged|primes|long_depth)",
    "true_f32": r"conv\.tiled\.odd_channels|matmul\.tiled\.(half_aligned|long_odd_depth)",
    "depthwise": r"conv\.depthwise\.(3x3_strided|primes|groups_of_4)(_last)?",
    "tiled_networks": r"block\.(resnet|tiled_matmul_epilogues)",
    "loops": r"loop\.(tables_of_every_type|nested|stream\.convs_and_norms)",
    "tiled_results": r"results\.(stream\.three_linears|tiled\.overlapping_slices)",
    "tiled_column_values": r"schedule\.column_values\..*",
    "tiled_row_ops": r"joined\.rows\.(layer_norm|two_slabs|transposed)",
    "tiled_chains": r"joined\.chain\.(many_parts|one_stage|odd_sizes)",
    "tiled_shared_launches": r"shared\..*",
    "tiled_attention": r"attention\.(causal|padding|window|few_queries)",
    "tiled_attention_schedules": r"attention\.given\.(many_tiles|gathered)",
    "true_f32_attention": r"attention\.(causal|odd_sizes)",
    "tiled_patches": r"schedule\.(slide\.(3x3|3x3_last_copied|two_boxes)|lines\.depthwise_last)",
}


def select(pattern):
    """Leaves out bf16 and the copy on integers, which touch memory as f16 and f32 do."""
    return [
        replace(case, dtypes=[dtype for dtype in case.dtypes if dtype in (F32, F16)], on_integers=False)
        for name, case in CASES.items()
        if re.fullmatch(pattern, name)
    ]


@pytest.mark.parametrize("tool", ["memcheck", "racecheck", "synccheck", "initcheck"])
@pytest.mark.parametrize(
    ("name", "target"),
    [(name, "sm_90a") for name in PROGRAMS]
    + [(name, "sm_80") for name in ("tiled_convs", "tiled_matmuls", "conv_tails", "tiled_attention")]
    + [(name, "sm_90") for name in ("tiled_convs", "tiled_matmuls")],
)
def test_is_clean(name, target, tool):
    precision = "tf32" if name.startswith("tiled") else "strict"
    program, accuracy = assemble(*select(PROGRAMS[name]))
    sanitizer = [
        SANITIZER,
        "--tool",
        tool,
        "--target-processes",
        "application-only",
        "--log-file",
        "report.txt",
    ]
    flags = ["--steps", 2, "--target", target]
    if tool == "initcheck":
        flags.append("--no-graph")  # docs/testing.md says why
    try:
        results = run(program, "cuda", *flags, under=sanitizer, precision=precision)
    finally:
        report = Path("report.txt").read_text()
        print(report)  # names the kernel, if the run failed
    assert re.search(r"SUMMARY: 0 (errors|hazards)", report), report
    assert_accurate(program, results, twins_of(program), accuracy, precision)
