"""The examples in the README, in CONTRIBUTING.md and in docs/ run as they are written.

A page's examples run in one folder: its Python blocks as one script, and then the shell blocks that start
with one of our tools, which may use the files that the script has left. Whole models are checked too. The C
program has a test of its own.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from harness.driver import ferrule
from locations import EXAMPLES, HOME, REPOSITORY

BLOCK = re.compile(r"(?:Save this as `(\S+)`:\n\n)?```(\w*)\n(.*?)```", re.DOTALL)
NEEDS_GPU = re.compile(r"ferrule (bench|profile) |--tune\b|\.profile\(")

# What the pages take for granted. A guide's Python stands alone.
PYTHON_PRELUDE = "import torch\nmodel, x = torch.nn.Linear(4, 4), torch.randn(2, 4)\n"
SHELL_PRELUDE = f'set -e\nferrule() {{ "{sys.executable}" -m ferrule "$@"; }}\n'
ONNX_MODEL = """
<ir_version: 8, opset_import: ["": 17]>
model (float[batch, 8] x) => (float[batch, 8] y) { y = Relu(x) }
"""


def blocks_of(page, language):
    return [(name, text) for name, tag, text in BLOCK.findall(page.read_text()) if tag == language]


def python_of(page):
    return [text for _, text in blocks_of(page, "python")]


def commands_of(page):
    blocks = [text for _, text in blocks_of(page, "sh") if re.match("ferrule(-opt)? ", text)]
    return "".join(blocks).splitlines(keepends=True)


def models_of(page):
    return [(name or "model.mlir", text) for name, text in blocks_of(page, "mlir") if "func.func" in text]


PAGES = [
    *(REPOSITORY / name for name in ("README.md", "CHANGELOG.md", "CONTRIBUTING.md")),
    *sorted(page for page in REPOSITORY.glob("docs/**/*.md") if page.parent.name != "reference"),
]


def name_of(page):
    return str(page.relative_to(REPOSITORY).with_suffix("")).removeprefix("docs/")


def without_gpu(parts):
    return [part for part in parts if not NEEDS_GPU.search(part)]


def example_runs():
    """The parts of each page that need no GPU, and the whole of those that have other parts."""
    for page in PAGES:
        if page.stem == "c-api":
            continue
        whole = [python_of(page), commands_of(page)]
        portable = [without_gpu(parts) for parts in whole]
        if any(portable):
            yield pytest.param(page, *portable, id=name_of(page))
        if portable != whole:
            yield pytest.param(page, *whole, id=f"{name_of(page)}-whole", marks=pytest.mark.gpu)


def run(*command):
    environment = {**os.environ, "PATH": f"{HOME / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(command, capture_output=True, text=True, check=False, env=environment)
    assert done.returncode == 0, done.stderr


def run_python(page, blocks):
    prelude = "" if page.parent.name == "guides" else PYTHON_PRELUDE
    Path("page_examples.py").write_text(prelude + "".join(blocks))
    run(sys.executable, "page_examples.py")


def run_commands(page, lines):
    Path("examples").symlink_to(EXAMPLES)
    for name, text in models_of(page):
        Path(name).write_text(text)
    onnx.save(onnx.parser.parse_model(ONNX_MODEL), "model.onnx")
    np.save("image.npy", np.ones((1, 8), np.float32))
    run("bash", "-c", SHELL_PRELUDE + "".join(lines))


@pytest.mark.parametrize(("page", "python", "commands"), list(example_runs()))
def test_examples(page, python, commands):
    if python:
        run_python(page, python)
    if commands:
        run_commands(page, commands)


@pytest.mark.parametrize("page", [page for page in PAGES if models_of(page)], ids=name_of)
def test_models(page):
    for name, text in models_of(page):
        Path(name).write_text(text)
        ferrule("run", name, "--device", "sim", "--check")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}
