"""The cases leave out no op, clause or enum case of the dialect."""

import inspect
import re

import pytest

from cases import OPS, loops
from cases.table import assemble
from harness.twins import TWINS
from locations import REPOSITORY

ODS = "\n".join(path.read_text() for path in (REPOSITORY / "dialects" / "Net").glob("*.td"))
WRITTEN_BY_PASSES = {
    "fusion",
    "prepared",
    "stored",
    "yield",
    "enter",
    "each",
    "leave",
    "present",
    "size",  # The random programs with named dimensions draw it.
    "swap",
    "attention_gradient",
    "gelu_slope",
    "gelu_tanh_slope",
    "moments",
    "merge_moments",
    "tile_moments",
    "merge_tile_moments",
    "place",
    "overlay",
    "overwrite",
    "prenormalize",
    "sort",
    "softmax_statistics",
    "tf32_part",
    "unpack",
}
THEIR_CLAUSES = {
    "at",
    "bitonic",
    "bits",
    "columns",
    "conditional",
    "grid",
    "rows",
    "split",
    "distance",
    "id",
    "length",
    "part",
    "present_keys",
    "spans",
    "strides",
    "within",
}
# What these mean is up to the model, so they have no twin. See test_custom_kernels.py.
CUSTOM_OPS = {"custom_gradient", "custom_kernel"}
CUSTOM_CLAUSES = {"arguments", "block", "entry", "file", "of", "shared", "text", "undefined", "waits"}


@pytest.fixture(scope="module")
def vocabulary():
    return set().union(*(assemble(case)[0].vocabulary for case in (*OPS, *loops.table)))


def test_every_op_has_a_case(vocabulary):
    defined = set(re.findall(r'def Net_\w+Op\s*:\s*Net_\w+<"([a-z]\w*)"', ODS))
    assert defined - WRITTEN_BY_PASSES - CUSTOM_OPS == {op for op, _ in vocabulary}


def test_every_keyword_has_a_case(vocabulary):
    clauses = set(re.findall(r"`(\w+)` \$\w+", ODS))
    enums = set(re.findall(r"\w+", " ".join(re.findall(r"Net_Enum<\"[^\[]*\[(.*?)\]", ODS)).lower()))
    assert {"padding_end", "prod"} <= clauses | enums, "the patterns no longer fit the definitions"
    assert (clauses | enums) - {word for _, word in vocabulary} == THEIR_CLAUSES | CUSTOM_CLAUSES


def test_every_op_is_given_each_of_its_clauses(vocabulary):
    clauses = {
        (op, name)
        for op, twin in TWINS.items()
        if inspect.isfunction(twin)
        for name in inspect.getfullargspec(twin).kwonlyargs
    }
    assert clauses - vocabulary == set()
