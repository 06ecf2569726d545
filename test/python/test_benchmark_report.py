"""The benchmark's tables, chart and files, from made-up times."""

import fnmatch
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

import chart
import document
import peers
from architectures import ARCHITECTURES
from locations import REPOSITORY
from results import FerruleResult, Results, TorchResult
from run import make_parser, select_workloads
from sections import SECTIONS, render_all
from workloads import WORKLOADS

PERFORMANCE = REPOSITORY / "docs" / "performance.md"


@pytest.fixture
def results():
    ferrule = dict.fromkeys(WORKLOADS, FerruleResult(1, 20.0, 3e-4))
    return Results(peers.CARD, "2.11.0", False, ferrule, dict.fromkeys(WORKLOADS, TorchResult(50.0)))


def lines_of(name, results):
    return next(section for section in SECTIONS if section.name == name).render(results).splitlines()


def run_benchmark(*arguments):
    command = [sys.executable, REPOSITORY / "bench" / "run.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def row_of(workload, lines):
    """By column, the cells of the workload's first row."""
    rows = [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line.startswith("|")]
    return dict(zip(rows[0], next(row for row in rows if row[0] == f"`{workload}`"), strict=True))


def test_each_workload_is_on_the_page():
    assert {workload.name for section in SECTIONS for workload in section.workloads} == WORKLOADS.keys()


def test_each_measured_workload_is_printed(results):
    names = re.findall(r"^\| `(.*?)`", render_all(results), re.MULTILINE)
    assert len(set(names)) == len(names) == len(WORKLOADS)
    assert "conv/3/bn_relu" in names
    assert not render_all(replace(results, ferrule={}))


def test_each_record_is_for_some_workload():
    assert peers.RECORDED_US.keys() <= WORKLOADS.keys()
    assert [pattern for pattern in peers.FLOOR_US if not fnmatch.filter(WORKLOADS, pattern)] == []


@pytest.mark.parametrize(
    ("graph", "inductor", "recorded", "lead"),
    [
        (1000, None, "443", "2.21×"),
        (1000, 500, "443", "2.21×"),
        (1000, 400, None, "2.00×"),
        (300, 400, None, "1.50×"),
        (100, None, None, "**0.50×**"),
    ],
)
@pytest.mark.parametrize("name", ["resnet50/b1", "sm_80/resnet50/b1"])
def test_lead_is_over_the_fastest_peer(results, name, graph, inductor, recorded, lead):
    results.ferrule[name], results.torch[name] = FerruleResult(1, 200.0, 3e-4), TorchResult(graph)
    if inductor:
        results.inductor_us[name] = inductor
    row = row_of(name, lines_of("networks", results))
    assert (row.get("Recorded µs"), row["Lead"]) == (recorded, lead)


def test_records_hold_for_one_card(results):
    results.torch["unet/f32"] = TorchResult(2000.0)
    row = row_of("unet/f32", lines_of("networks", results))
    assert (row["Recorded µs"], row["Floor µs"]) == ("1,233", "105")
    caption, *lines = lines_of("networks", replace(results, card="NVIDIA H200"))
    assert "on NVIDIA H200, beside PyTorch 2.11.0" in caption
    row = row_of("unet/f32", lines)
    assert row["Lead"] == "100.00×"
    assert not row.keys() & {"Recorded µs", "Floor µs"}


def test_networks_give_their_errors_and_compile_costs(results):
    results.ferrule["unet/f32"] = FerruleResult(51, 200.0, 2e-4, None, 3e-3, 4.2, 700_000_000)
    results.ferrule["unet/f16"] = FerruleResult(51, 150.0, 2e-3, None, 1e-2, 15.5)
    lines = lines_of("networks", results)
    assert lines[4] == "| `unet/f32` | 200 | 50 | **0.25×** | 105 | 51 | 2.0e-04 | 3.0e-03 |"
    assert lines[-1].endswith("takes 4.2 to 15.5 s, in at most 0.7 GB of host memory.")


def test_architectures_have_a_mean_lead(results):
    first, second, *others = (each.name for each in ARCHITECTURES)
    results.inductor_us.update({first: 10.0, second: 40.0})
    for name in others:
        del results.torch[name]
    mean = lines_of("architectures", replace(results, card="One with no recorded peers"))[-1]
    assert mean.endswith("of 2 leads is 1.00×. The least is 0.50×, and the greatest 2.00×.")


def test_pattern_has_the_means_and_the_worst_of_its_layers(results):
    results.ferrule["conv/11/bn_relu"] = FerruleResult(1, 20.0 * 2**13, 9e-4)
    results.torch.update({f"conv/{layer}/bn_relu": TorchResult(25.0) for layer in range(13)})
    row = row_of("conv/*/bn_relu", lines_of("contractions", results))
    assert [row[column] for column in ("Ferrule µs", "PyTorch µs", "Recorded µs")] == ["40", "25", "—"]
    assert (row["Least lead"], row["Error"]) == ("**0.00×**", "9.0e-04")


def test_pattern_takes_the_fastest_peer_of_each_layer(results):
    results.torch["bmm/16x32x32x128"] = TorchResult(2.89 / 2**5)
    row = row_of("bmm/*", lines_of("contractions", results))
    assert row["Recorded µs"] == "1.78"  # half the mean of the records


def test_rates(results):
    lines = render_all(replace(results, ferrule={"depthwise/3x3": results.ferrule["depthwise/3x3"]}))
    assert row_of("depthwise/3x3", lines.splitlines())["Rate"] == "11,561 GB/s"
    assert row_of("gemm/4096", lines_of("contractions", results))["Rate"] == "6872 TFLOP/s"


def test_dynamic_is_set_beside_static(results):
    name = "dynamic_networks/minilm/8x128"
    results.ferrule[name] = FerruleResult(1, 25.0, 3e-4, None, 1e-2, 5.0, None, 0.4, 4.0)
    results.ferrule[f"{name}/static"] = FerruleResult(1, 20.0, 3e-4, compile_seconds=2.0, import_seconds=1.0)
    results.torch.clear()
    lines = lines_of("dynamic_networks", results)
    assert "PyTorch" not in lines[0]
    assert (
        lines[5] == "| `minilm/8x128` | 25 | 20 | 1.25× | 0.40 | 3.0e-04 | 1.0e-02 | 4.0 + 5.0 | 1.0 + 2.0 |"
    )


def test_caption_names_the_flag_that_a_section_needs(results):
    assert "`python bench/run.py --all`" in lines_of("large_unet", results)[0]
    assert "`python bench/run.py`" in lines_of("images", results)[0]


def test_heavy_workloads_are_timed_only_if_asked_for():
    def selected(*flags):
        parser = make_parser()
        return [workload.name for workload in select_workloads(parser, parser.parse_args(flags))]

    assert selected("--all") == list(WORKLOADS)
    assert selected() == [name for name, workload in WORKLOADS.items() if not workload.is_heavy]
    assert selected("--only", "pi0") == ["attention/pi0_expert_step", "attention/pi0_policy"]
    assert "attention/pi0_policy" not in selected()


def test_chart_is_drawn_from_the_tables(results):
    results.inductor_us["conv/sd_vae_decoder"] = 10.0
    other_card = replace(results, card="NVIDIA H200")
    lines = [*lines_of("images", other_card), "", *lines_of("mixed_training", results)]
    svg = ElementTree.fromstring(chart.draw("\n".join(lines)))
    loss, *wins = (float(bar.get("width")) for bar in svg.findall("{*}rect"))
    assert wins == pytest.approx([5 * loss] * 3, rel=0.01)
    title, *texts = (each.text for each in svg.findall("{*}text"))
    assert title.endswith(peers.CARD)
    assert {"0.50× (on NVIDIA H200)", "2.50×"} <= set(texts)
    assert chart.draw("No tables") is None


def test_chart_in_the_manual_is_current():
    page = PERFORMANCE.read_text()
    assert {name for group in chart.NETWORKS.values() for name in group} <= chart.read_leads(page).keys()
    assert PERFORMANCE.with_name(document.CHART_FILE).read_text() == chart.draw(page)


def test_saved_results_fill_only_the_whole_sections(results):
    del results.ferrule["gemm/4096"]
    results.failures["gemm/4096"] = "it is wrong"
    results.save(Path("results.json"))
    assert Results.load(Path("results.json")) == results

    page = Path("page.md")
    page.write_text(document.splice(PERFORMANCE.read_text(), "contractions", "as before"))
    process = run_benchmark("--load", "results.json", "--write", page)
    assert process.returncode == 1
    assert "error: gemm/4096: it is wrong" in process.stderr
    assert "`bmm/16x32x32x128`" in process.stdout
    assert "as before" in page.read_text()
    assert "| `resnet50/b1` | 20 |" in page.read_text()
    assert Path(document.CHART_FILE).read_text() == chart.draw(page.read_text())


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
