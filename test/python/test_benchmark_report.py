"""The benchmark's tables, chart and files, from made-up times."""

import fnmatch
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

import chart
import document
from bars import BAR_US
from locations import REPOSITORY
from results import FerruleResult, Results, TorchResult
from run import make_parser, select_workloads
from tables import SECTIONS
from workloads import WORKLOADS

PERFORMANCE = REPOSITORY / "docs" / "performance.md"


@pytest.fixture
def results():
    ferrule = dict.fromkeys(WORKLOADS, FerruleResult(1, 20.0, 3e-4))
    return Results("NVIDIA H100", "2.11.0", False, ferrule, dict.fromkeys(WORKLOADS, TorchResult(50.0)))


def lines_of(name, results):
    return next(section for section in SECTIONS if section.name == name).render(results).splitlines()


def run_benchmark(*arguments):
    command = [sys.executable, REPOSITORY / "bench" / "run.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_each_workload_is_in_one_section():
    assert [workload.name for section in SECTIONS[1:] for workload in section.workloads] == list(WORKLOADS)


def test_summary_marks_a_loss(results):
    results.ferrule["resnet50/b1"] = FerruleResult(1, 200.0, 3e-4)
    results.torch["resnet50/b1"] = TorchResult(1000.0)
    lines = lines_of("summary", results)
    assert "| `resnet50/b1` | 200 | 1,000 | 443 | — | 300 | 180 | 2.22× |" in lines
    assert "| `bmm/*` | 20 | 50 | 3.56 | 2 | 3.3 | 2.6 | **0.18×** |" in lines
    bars = ElementTree.fromstring(chart.draw_summary(results)).findall("{*}rect")[3:]
    assert len(bars) == 3 * (len(lines) - 4)
    assert [float(bar.get("width")) for bar in bars[27:30]] == [32, 70.9, 160]


def test_blocks(results):
    results.ferrule["conv1d_block"] = FerruleResult(1, 8.0, 2e-7, 14.5)
    results.torch["conv1d_block"] = TorchResult(86.4, 7)
    results.ferrule["conv_block/1x256x16-256"] = FerruleResult(1, 20.1, 2e-7)
    caption, _, header, rule, *lines = lines_of("blocks", results)
    assert "NVIDIA H100" in caption
    assert "PyTorch 2.11.0" in caption
    assert {line.count("|") for line in (header, rule, *lines)} == {11}
    assert lines[1] == "| `conv1d_block` | 1 | 8.00 | 14.50 | 86.40 | 7 | 10.8× | 2.0e-07 | ≤ 8.5 µs | yes |"
    assert [line.split()[-2] for line in lines[:4]] == ["**no**", "yes", "**no**", "yes"]


def test_convs(results):
    results.ferrule["conv/11/bn_relu"] = FerruleResult(1, 20.0 * 2**13, 3e-4)
    results.ferrule["conv/2/bias"] = FerruleResult(1, 20.8, 3e-4)
    results.ferrule["conv/2/relu"] = FerruleResult(1, 21.2, 3e-4)
    results.ferrule["conv/2/bn"] = FerruleResult(2, 20.0, 3e-4)
    lines = lines_of("conv", results)
    assert "| `conv/*/bn_relu` | 40.00 | 50.00 | ≤ 38 µs | **no** |" in lines
    assert "| 0: 224², 3→64, 7×7/2 | 1 | 20.0 | 50.0 | 277.2 | 3.0e-04 | yes |" in lines
    assert "| 11: 7², 512→512, 3×3 | 1 | 163840.0 | 50.0 | 27.4 | 3.0e-04 | **no** |" in lines
    assert "| 1 |" + " 41.1 / 16.4 |" * 6 in lines
    assert "| 2 | +4.0% | **+6.0%** | +0.0% | **+0.0%, launches +1** | +0.0% |" in lines


def test_dynamic(results):
    for shape, us, ms in (
        ("16x32x32x128", 25.0, 0.04),
        ("16x64x64x128", 25.2, 0.04),
        ("16x80x80x128", 20.0, 11),
    ):
        results.ferrule[f"bmm_dynamic/{shape}"] = FerruleResult(1, us, 3e-4, new_shape_ms=ms)
    lines = lines_of("dynamic", results)[4:7]
    assert lines[0].startswith("| `bmm_dynamic/16x32x32x128` | 25.00 | 20.00 | 50.00 | 1.25× | 0.04 |")
    assert [line.split()[-2] for line in lines] == ["yes", "**no**", "**no**"]


def test_dynamic_networks(results):
    for name, changes in {
        "minilm/1x32": {"steady_us": 25.0, "new_shape_ms": 0.4},
        "minilm/8x128": {"new_shape_ms": 1.1, "import_seconds": 4.0, "compile_seconds": 5.0},
        "minilm/8x128/static": {"import_seconds": 1.0, "compile_seconds": 2.0},
        "minilm/32x500": {"steady_us": 25.2, "new_shape_ms": 0.4},
        "resnet50/1x224x224": {"import_seconds": 1.0, "compile_seconds": 9.0},
        "resnet50/1x224x224/static": {"import_seconds": 1.0, "compile_seconds": 2.0},
    }.items():
        results.ferrule[f"dynamic_networks/{name}"] = replace(FerruleResult(1, 20.0, 3e-4), **changes)
    lines = lines_of("dynamic_networks", results)
    assert "PyTorch" not in lines[0]
    assert lines[4].startswith("| `minilm/1x32` | 25 | 20 | 1.25× | 0.40 | 3.0e-04 |")
    assert [line.split()[-2] for line in lines[4:7]] == ["yes", "**no**", "**no**"]
    assert lines[-2:] == [
        "| `minilm/8x128` | 4.0 + 5.0 | 1.0 + 2.0 | 3.00× | yes |",
        "| `resnet50/1x224x224` | 1.0 + 9.0 | 1.0 + 2.0 | 3.33× | **no** |",
    ]


def test_bandwidth(results):
    assert "| `depthwise/3x3` | 1 | 20.00 | 50.00 | 11561 | 4624 | 3.0e-04 |" in lines_of("grouped", results)


def test_networks(results):
    results.ferrule["unet/f32"] = FerruleResult(51, 200.0, 2e-4, None, 3e-3, 4.2, 700_000_000)
    results.ferrule["unet/f16"] = FerruleResult(51, 150.0, 2e-3, None, 1e-2, 15.5, 500_000_000)
    results.torch["unet/f32"] = TorchResult(1600.0)
    results.inductor_us["unet/f32"] = 1200.0
    results.torch["mobilenet_v2/b1"] = TorchResult(39.0)
    lines = lines_of("networks", results)
    assert lines[4].startswith("| `unet/f32` | 51 | 200 | 1,600 | 1,200 | 6.00× | 2.0e-04 | 3.0e-03 |")
    assert lines[4].endswith("| ≤ 220 µs, ≤ 50 launches | **no** |")
    assert lines[5].endswith("| ≤ 160 µs | yes |")
    assert [line.split()[-2] for line in lines[11:13]] == ["**no**", "yes"]
    assert lines[13].startswith("| `sm_80/unet/f32` |")
    assert lines[13].endswith("| ≥ 1× | yes |")
    assert lines[-2:] == ["| `unet/f32` | 4.2 | 0.70 | yes |", "| `unet/f16` | 15.5 | 0.50 | **no** |"]


def test_training(results):
    results.ferrule["mlp_train"] = FerruleResult(19, 200.0, 2e-3, error_bound=4e-3)
    mlp, unet = lines_of("training", results)[4:]
    assert mlp.startswith("| `mlp_train` | 19 | 200 | 50 | — | **0.25×** |")
    assert mlp.endswith("| ≤ 220 µs, ≤ 18 launches | **no** |")
    assert unet.endswith("| — | — |")


def test_layers(results):
    lines = lines_of("layers", results)
    assert "| `log_softmax/64x150000` | 1 | 20.0 | 50.0 | 2.50× | 3.0e-04 | ≤ 24 µs | yes |" in lines
    assert "| `argmax/100x32000` | 1 | 20.0 | 50.0 | 2.50× | 3.0e-04 | ≤ 8 µs | **no** |" in lines


def test_caption_names_the_flag_that_a_section_needs(results):
    assert "`python bench/run.py --all`" in lines_of("large", results)[0]
    assert "`python bench/run.py`" in lines_of("images", results)[0]


def test_each_bar_is_for_some_workload():
    assert [pattern for pattern in BAR_US if not fnmatch.filter(WORKLOADS, pattern)] == []


def test_heavy_workloads_are_timed_only_if_asked_for():
    def selected(*flags):
        parser = make_parser()
        return [workload.name for workload in select_workloads(parser, parser.parse_args(flags))]

    assert selected("--all") == list(WORKLOADS)
    assert selected() == [name for name, workload in WORKLOADS.items() if not workload.is_heavy]
    assert selected("--only", "pi0") == ["attention/pi0_expert_step", "attention/pi0_policy"]
    assert "attention/pi0_policy" not in selected()


def test_mean_needs_all_its_workloads(results):
    del results.ferrule["bmm/16x32x32x128"]
    results.torch.clear()
    lines = lines_of("matmul", results)
    assert "PyTorch" not in lines[0]
    assert "| `bmm_bf16/*` | 20.00 | — | ≤ 3.3 µs | **no** |" in lines
    assert not any("`bmm/*`" in line for line in lines)


def test_chart_has_a_bar_for_each_time(results):
    svg = chart.draw_convs(results)
    paths = list(ElementTree.fromstring(svg).iterfind(".//{*}path"))
    for colour in (chart.FERRULE, chart.TORCH):
        assert sum(path.get("d").count("M") for path in paths if path.get("fill") == colour) == 78
    assert len(svg) < 16_000


def test_saved_results_fill_only_the_whole_sections(results):
    del results.ferrule["gemm/4096"]
    results.failures["gemm/4096"] = "it is wrong"
    results.save(Path("results.json"))
    assert Results.load(Path("results.json")) == results

    page = Path("page.md")
    page.write_text(document.splice(PERFORMANCE.read_text(), "matmul", "as before"))
    process = run_benchmark("--load", "results.json", "--write", page)
    assert process.returncode == 1
    assert "error: gemm/4096: it is wrong" in process.stderr
    assert "`bmm/*`" in process.stdout
    assert "as before" in page.read_text()
    assert "| `conv/*/bn_relu` | 20.00 |" in page.read_text()
    assert "(conv-tflops.svg)" in page.read_text()
    assert Path("conv-tflops.svg").read_text() == chart.draw_convs(results)


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"ferrule": {"add_one": {}}, "torch": {}}'])
def test_other_files_are_not_loaded(text):
    Path("results.json").write_text(text)
    with pytest.raises(ValueError, match=r"Expecting value|not written by --json"):
        Results.load(Path("results.json"))


def test_splice_replaces_only_its_section():
    page = "Before\n<!-- benchmark: a -->\n{}\n<!-- /benchmark: a -->\nAfter\n"
    assert document.splice(page.format("old\nrows"), "a", "new") == page.format("new")


@pytest.mark.parametrize("page", ["", "<!-- benchmark: a -->", "<!-- /benchmark: a --><!-- benchmark: a -->"])
def test_splice_needs_both_markers(page):
    with pytest.raises(ValueError, match="benchmark"):
        document.splice(page, "a", "new")
