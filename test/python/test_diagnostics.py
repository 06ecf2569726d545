"""`--diagnostics json` gives each diagnostic its code, and Python goes by that and not by the words."""

import json
import re
from pathlib import Path

import pytest

import ferrule
from ferrule.compiler.driver import run_tool
from ferrule.diagnostics import Code
from harness import driver
from locations import EXAMPLES, REPOSITORY

CANNOT_VARY = """
func.func @main(%x: tensor<2xf32> {net.name = "x", net.dims = ["it's"]}) -> tensor<2xf32>
    attributes {net.ranges = {"it's" = [1, 8]}} {
  %0 = net.constant {net.dims = ["it's"]} dense<[1.0, 2.0]> : tensor<2xf32>
  return %0 : tensor<2xf32>
}
"""


def records_of(*arguments, **options):
    stderr = driver.attempt(*arguments, "--diagnostics", "json", **options).stderr
    return [json.loads(line) for line in stderr.splitlines()]


def script(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(f"#!/bin/sh\n{text}\n")
    Path(path).chmod(0o755)
    return str(Path(path).resolve())


def test_the_compiler_python_and_the_manual_have_the_same_codes():
    header = (REPOSITORY / "include/ferrule/Analysis/Diagnostics.h").read_text()
    section = (
        (REPOSITORY / "docs/commands.md").read_text().partition("## Diagnostics")[2].partition("\n## ")[0]
    )
    codes = {code.value for code in Code}
    assert set(re.findall(r'StringLiteral \w+ =\s+"(.*)"', header)) == codes
    assert set(re.findall(r"^\| `(\w+-[\w-]+)`", section, re.MULTILINE)) == codes


@pytest.mark.parametrize(
    "command",
    [
        ("inspect", "cannot_vary.mlir"),
        ("inspect", "nonsense.mlir"),
        ("inspect", "absent.mlir"),
        ("inspect", "--no-such-flag"),
        ("compile", EXAMPLES / "conv1d_block.mlir", "-o", "model.ferrule"),
        ("run", EXAMPLES / "add_one.mlir", "--device", "reference"),
    ],
)
def test_records_hold_the_text_that_people_see(command):
    Path("cannot_vary.mlir").write_text(CANNOT_VARY)
    Path("nonsense.mlir").write_text("nonsense é")
    records, plain = records_of(*command), driver.attempt(*command)
    assert "".join(f"{record['text']}\n" for record in records) == plain.stderr
    assert {record["severity"] for record in records} == {"error" if plain.returncode else "note"}


def test_a_dimension_that_cannot_vary_is_named():
    Path("model.mlir").write_text(CANNOT_VARY)
    first, last = records_of("inspect", "model.mlir")
    assert (first["code"], first["arguments"]["dimension"]) == ("dimension-cannot-vary", "it's")
    assert first["text"].startswith("model.mlir:4:")
    assert f"cannot vary: {first['arguments']['reason']}\n" in first["text"]
    assert (last["code"], last["arguments"]) == (None, {})


def test_missing_weights_have_a_code():
    [record] = records_of("compile", EXAMPLES / "conv1d_block.mlir", "-o", "model.ferrule")
    assert record["code"] == "weights-missing"


def test_an_old_toolkit_has_a_code_and_python_offers_the_extra(monkeypatch):
    refusal = "[ $1 = --version ] && exit 0\necho 'Unsupported .version 8.1'\nexit 1"
    monkeypatch.setenv("FERRULE_PTXAS", script("ptxas", refusal))
    with pytest.raises(ferrule.CompileError, match=r"(?s)CUDA 12\.1 or newer.*`cuda` extra") as raised:
        ferrule.compile(EXAMPLES / "add_one.mlir", device="sim")
    assert raised.value.diagnostics[0].code == "toolkit-too-old"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("words", ["--random-weights", "set CUDA_HOME"])
def test_words_in_a_message_decide_nothing(words):
    Path("model.mlir").write_text(f"nonsense // {words}")
    with pytest.raises(ferrule.CompileError, match=words) as raised:
        ferrule.compile("model.mlir", device="sim")
    assert "extra" not in str(raised.value)


@pytest.mark.filterwarnings("error")
def test_a_note_is_no_warning_whatever_it_says():
    Path("model.mlir").write_text((EXAMPLES / "add_one.mlir").read_text().replace('"x"', '"warning: x"'))
    assert "warning: x" in driver.ferrule("run", "model.mlir", "--device", "reference").stderr
    assert run_tool("run", "model.mlir", "--device", "reference").startswith("y")


def test_what_is_not_a_record_reaches_the_user(monkeypatch):
    monkeypatch.setenv("FERRULE_HOME", "home")
    script("home/bin/ferrule", 'echo "from a library" >&2\nexit $1')
    with pytest.warns(UserWarning, match="^from a library$"):
        run_tool(0)
    with pytest.raises(ferrule.CompileError, match=r"^from a library$"):
        run_tool(1)


def test_python_offers_the_extra_for_a_missing_toolkit(monkeypatch):
    """A toolkit cannot be hidden from the real tool, which knows the one that it was built with."""
    monkeypatch.setenv("FERRULE_HOME", "home")
    record = {"severity": "error", "text": "any words", "code": "toolkit-missing", "arguments": {}}
    script("home/bin/ferrule", f"echo '{json.dumps(record)}' >&2\nexit 1")
    with pytest.raises(ferrule.CompileError, match="any words\nFerrule's `cuda` extra"):
        run_tool()
