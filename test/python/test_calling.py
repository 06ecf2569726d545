"""An artifact says how its model is called, whether or not it is stripped."""

import collections
import json
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.utils import _pytree as pytree

import ferrule
from harness import driver
from harness.backend import Using
from locations import EXAMPLES, REPOSITORY

# `ferrule.compile(Nested(), (batch(),), precision="strict").save(...)` wrote it in release 0.1.0.
RELEASED = REPOSITORY / "test" / "kept" / "v1" / "nested.ferrule"
CHANNELS_LAST = [0, 2, 3, 1]
CALLING = {
    "input_orders": {"batch_image": CHANNELS_LAST},
    "output_orders": {"output0": CHANNELS_LAST},
    "unused_weights": ["spare", "tied"],
    "aliases": {"tied": "gain"},
    "overlaps": [],
    "updated_inputs": {},
    "counts": {},
    "fixed_weights": {},
    "scaled_weights": [],
}

pytestmark = pytest.mark.usefixtures("seeded_inference")


class Nested(nn.Module):
    """It has a tied weight and an unused one, and takes and returns containers."""

    def __init__(self):
        super().__init__()
        self.gain = self.tied = nn.Parameter(torch.tensor([2.0, 3.0]).view(2, 1, 1))
        self.spare = nn.Parameter(torch.zeros(3))

    def forward(self, batch):
        low, high = batch["bounds"]
        return {"image": batch["image"] * self.gain + self.tied, "others": (high - low, [-low])}


def batch():
    image = torch.arange(24.0).view(1, 2, 3, 4).contiguous(memory_format=torch.channels_last)
    return {"image": image, "bounds": [torch.ones(2), torch.tensor([4.0, 6.0])]}


def assert_is_called_as_nested(loaded):
    """A loaded model takes and returns flat tensors, with their axes and names as in PyTorch."""
    model, given = Nested(), batch()
    for _ in range(2):
        expected = model(given)
        results = loaded(given["image"], *given["bounds"])
        assert isinstance(results, tuple)
        torch.testing.assert_close(
            results, (expected["image"], expected["others"][0], *expected["others"][1]), rtol=0, atol=0
        )
        assert results[0].is_contiguous(memory_format=torch.channels_last)
        model.gain.neg_()
        loaded.set_weights({"tied": model.tied, "spare": model.spare})
    with pytest.raises(ferrule.InputError, match=r"must be float32\[1, 2, 3, 4\]"):
        loaded(given["image"].permute(CHANNELS_LAST), *given["bounds"])


def load_stripped(path, device):
    driver.ferrule("compile", path, "--strip", "-o", "stripped.ferrule")
    driver.assert_refused("inspect", "stripped.ferrule", "--source", saying=["--strip"])
    stripped = ferrule.load("stripped.ferrule", device)
    if device == "sim":
        # The simulator's code is gone, so the same kernels run from the whole artifact.
        whole = ferrule.load(path, device)
        stripped._executor, stripped._store_weights = whole._executor, whole._store_weights
    return stripped


def test_stripping_does_not_change_how_a_model_is_called(device):
    compiled = ferrule.compile(Nested(), (batch(),), device=device)
    torch.testing.assert_close(compiled(batch()), Nested()(batch()), rtol=0, atol=0)
    compiled.save("whole.ferrule")
    for loaded in ferrule.load("whole.ferrule", device), load_stripped("whole.ferrule", device):
        assert loaded.info()["calling"] == CALLING | {"output_orders": {"image": CHANNELS_LAST}}
        assert_is_called_as_nested(loaded)


def test_a_released_artifact_is_called_as_before(device):
    assert b"// ferrule.python: " in RELEASED.read_bytes()
    ferrule.load(RELEASED, device).save("again.ferrule")
    for path in RELEASED, "again.ferrule":
        assert driver.inspect(path)["calling"] == CALLING
        assert_is_called_as_nested(ferrule.load(path, device))
    assert_is_called_as_nested(load_stripped(RELEASED, device))


def test_the_command_strips_a_program_as_it_compiles_it():
    torch.export.save(torch.export.export(Nested(), (batch(),)), "nested.pt2")
    done = driver.python_command("compile", "nested.pt2", "--strip", "-o", "stripped.ferrule")
    assert done.returncode == 0, done.stderr
    loaded = ferrule.load("stripped.ferrule", "sim")
    assert "batch_image: float32[1, 2, 3, 4]" in repr(loaded)
    loaded.set_weights({"tied": torch.ones(2, 1, 1)})
    assert loaded.get_weights()["gain"].flatten().tolist() == [1, 1]


def test_weights_that_overlap_are_given_together_after_stripping():
    class Overlapping(nn.Module):
        def __init__(self):
            super().__init__()
            self.first = nn.Parameter(torch.ones(2, 2))
            self.second = nn.Parameter(self.first.T)

        def forward(self, x):
            return x * self.first + self.second

    ferrule.compile(Overlapping(), (torch.ones(2, 2),), device="sim").save("whole.ferrule")
    with pytest.raises(ferrule.InputError, match="give both or neither"):
        load_stripped("whole.ferrule", "sim").set_weights({"first": torch.zeros(2, 2)})


def test_a_channels_last_input_may_vary_in_its_channels(device):
    images = torch.randn(2, 16, 3, 4).contiguous(memory_format=torch.channels_last)
    axes = ({1: torch.export.Dim("channels", min=2, max=32)},)
    compiled = ferrule.compile(nn.ReLU(), (images,), dynamic_shapes=axes, device=device)
    torch.testing.assert_close(compiled(images[:, :5]), images[:, :5].relu(), rtol=0, atol=0)


def test_a_saved_step_takes_channels_last_after_stripping():
    model, loss = nn.Conv2d(2, 2, 1), nn.MSELoss()
    examples = batch()["image"], torch.zeros(1, 2, 3, 4)
    with torch.enable_grad():
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        ferrule.compile_training(model, loss, optimizer, examples, device="sim").save("step.ferrule")
    actual = load_stripped("step.ferrule", "sim")(*examples)
    torch.testing.assert_close(actual, loss(model(examples[0]), examples[1]))


def test_the_source_is_the_model_as_it_was_written():
    model = EXAMPLES / "add_one.mlir"
    driver.ferrule("compile", model, "-o", "model.ferrule")
    assert driver.ferrule("inspect", "model.ferrule", "--source").stdout == model.read_text()
    driver.assert_refused("inspect", "model.ferrule", "--source", "--json", saying=["excludes"])


@pytest.mark.parametrize(
    ("calling", "saying"),
    [
        ({"input_orders": {"z": [0]}}, "'z' fits no port"),
        ({"input_orders": {"y": [0]}}, "'y' fits no port"),
        ({"input_orders": {"x": [0, 1]}}, "'x' fits no port"),
        ({"output_orders": {"y": [256]}}, "'y' fits no port"),
        ({"overlaps": [["w"]]}, "not a pair"),
        ({"aliases": []}, "expected object"),
        ([], "expected object"),
    ],
)
def test_what_does_not_fit_the_model_is_refused(calling, saying):
    Path("calling.json").write_text(json.dumps(calling))
    driver.assert_refused("inspect", EXAMPLES / "add_one.mlir", "--calling", "calling.json", saying=[saying])


def test_a_comment_that_only_looks_like_the_released_one_is_ignored():
    model = EXAMPLES / "add_one.mlir"
    Path("model.mlir").write_text(f'{model.read_text()}// ferrule.python: {{"input_orders": {{"z": [0]}}}}\n')
    assert driver.inspect("model.mlir")["calling"] == driver.inspect(model)["calling"]


@pytest.mark.parametrize(
    ("result", "names"),
    [
        (
            lambda x: {"logits": x + 1, "none": None, "states": (x * 2, {"a/b": x * 3})},
            "logits states.0 states.1.a/b",
        ),
        (lambda x: collections.OrderedDict({7: x + 1, "x": x * 2}), "7 x"),
        (lambda x: (x + 1, {"later": x * 2}), "output0 output1"),
        (lambda x: {"a.0": x + 1, "a": [x * 2]}, "output0 output1"),
    ],
    ids=["nested", "ordered", "tuple", "ambiguous"],
)
def test_outputs_keep_the_names_of_a_dict(result, names):
    x = torch.randn(4)
    ferrule.compile(Using(result), (x,), device="reference").save("model.ferrule")
    loaded = ferrule.load("model.ferrule", "reference")
    loaded.run(x)
    assert [port["name"] for port in loaded.info()["outputs"]] == names.split()
    expected = [y for y in pytree.tree_leaves(result(x)) if y is not None]
    torch.testing.assert_close([loaded.get_output(name) for name in names.split()], expected)
