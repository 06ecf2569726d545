"""Weights and models as people have them, for the command and for Python alike."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

import ferrule
from ferrule.from_torch import import_module
from harness import driver
from harness.modules import Holder, compiled
from harness.onnx_models import parse

X = torch.arange(4.0).reshape(1, 4)


def tied():
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
    model[1].weight = model[0].weight
    return model


def save_shards(state, folder, dtype=torch.bfloat16):
    """As a model hub's client does: a tied weight is dropped, with a note of the name that was kept."""
    Path(folder).mkdir()
    places = {name: f"model-{number}.safetensors" for number, name in enumerate(state) if name != "0.weight"}
    for name, file in places.items():
        safetensors.torch.save_file(
            {name: state[name].to(dtype)}, f"{folder}/{file}", {"0.weight": "1.weight"}
        )
    Path(folder, "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}), "utf-8-sig")
    return [f"{folder}/{file}" for file in places.values()]


@pytest.fixture(params=["python", "command"])
def run_with(request):
    """Runs `tied()` on X with the weights in these paths."""
    if request.param == "python":
        return lambda *paths: compiled(tied(), X, weights=list(paths))(X)
    Path("m.mlir").write_text(import_module(tied(), X).network.text)
    return lambda *paths: ferrule.compile("m.mlir", weights=list(paths), device="reference")(X)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64], ids=str)
def test_sharded_tied_and_of_another_type(run_with, dtype):
    trained = tied().to(dtype).float()
    shards = save_shards(trained.state_dict(), "saved", dtype)
    assert_close(run_with(*shards), trained(X))
    safetensors.torch.save_file({"0.bias": torch.ones(4)}, "saved/adapter.safetensors")
    for path in "saved", "saved/model.safetensors.index.json":
        assert_close(run_with(path), trained(X))


def test_what_is_ambiguous_or_missing_is_refused(run_with):
    shards = save_shards(tied().state_dict(), "saved")
    safetensors.torch.save_file({"0.bias": torch.ones(4)}, "other.safetensors")
    safetensors.torch.save_file({"0.bias": torch.full([4], 1e300, dtype=torch.float64)}, "huge.safetensors")
    safetensors.torch.save_file({"0.bias": torch.ones(4, dtype=torch.int32)}, "whole.safetensors")
    torch.save({}, "state.pt")
    Path("config.json").write_text("{}")
    Path("empty").mkdir()
    for paths, saying in [
        ([*shards, "other.safetensors"], "different values"),
        (shards[1:], r"no tensor named '0\.bias'"),
        ([*shards[1:], "huge.safetensors"], "beyond the range"),
        ([*shards[1:], "whole.safetensors"], "must be"),
        (["state.pt"], "PyTorch"),
        (["config.json"], "not the index"),
        (["empty"], "no safetensors file"),
    ]:
        with pytest.raises(ferrule.Error, match=saying):
            run_with(*paths)


def test_a_file_need_not_hold_the_models_constants():
    def make():
        return Holder(lambda s, x: s.layer(x).repeat(1, 8) * torch.arange(32), layer=nn.Linear(4, 4))

    trained = make()
    safetensors.torch.save_file(trained.state_dict(), "w.safetensors")
    assert_close(compiled(make(), X, weights="w.safetensors")(X), trained(X))
    compiled(make(), X).save("m.ferrule")
    assert_close(ferrule.compile("m.ferrule", weights="w.safetensors", device="sim")(X), trained(X))


def test_a_mapping_of_another_type():
    trained = tied().bfloat16()
    assert_close(compiled(tied(), X, weights=trained.state_dict())(X), trained.float()(X))
    with pytest.raises(ferrule.InputError, match="no weights named"):
        compiled(tied(), X, weights={"0.wieght": X})


def branching(then):
    layers = {"one": nn.Linear(4, 4), "many": nn.Linear(4, 4), "recurrent": nn.RNN(4, 4)}
    return Holder(lambda s, x: then(s, s.one(x) if x.shape[0] == 1 else s.many(x)), **layers)


def compiled_from_file(model, state):
    safetensors.torch.save_file(state, "w.safetensors")
    return compiled(model, X.repeat(4, 1), dynamic_shapes=(({0: Dim("n", min=1)},),), weights="w.safetensors")


def test_a_file_reaches_every_branch():
    trained, fresh = (branching(lambda _, y: y) for _ in range(2))
    assert_close(compiled_from_file(fresh, trained.state_dict())(X), trained(X))
    with pytest.raises(ferrule.InputError, match=r"no tensor named 'one\.weight'"):
        compiled_from_file(fresh, trained.many.state_dict(prefix="many."))


@pytest.mark.filterwarnings("ignore:the model is compiled for each size")
def test_a_file_reaches_every_variant():
    trained, fresh = (branching(lambda s, y: s.recurrent(y)[0]) for _ in range(2))
    assert_close(compiled_from_file(fresh, trained.state_dict())(X), trained(X))
    partial = {name: value for name, value in trained.state_dict().items() if not name.startswith("one.")}
    model = compiled_from_file(fresh, partial)
    with pytest.raises(ferrule.InputError, match=r"one\.weight.*lacked"):
        model(X)


def test_a_file_reaches_the_onnx_initializers_that_become_constants():
    text = "g (float[3] x) => (float[3] y) { g = Gather(x, order) y = Mul(g, w) }"
    onnx.save(parse(text, order=np.int64([0, 1, 2]), w=np.zeros(3, "f")), "m.onnx")
    given, x = {"order": torch.tensor([2, 1, 0]), "w": torch.ones(3).half()}, np.float32([1, 2, 3])
    safetensors.torch.save_file(given, "w.safetensors")
    for weights in given, "w.safetensors":
        assert ferrule.compile("m.onnx", weights=weights, device="sim")(x).tolist() == [3, 2, 1]
    assert not driver.python_command(
        "compile", "m.onnx", "--weights", "w.safetensors", "-o", "m.ferrule"
    ).stderr
    assert ferrule.load("m.ferrule", "sim")(x).tolist() == [3, 2, 1]


def test_an_exported_program_in_a_file():
    model = nn.Linear(4, 4)
    torch.export.save(torch.export.export(model, (X.repeat(2, 1),), dynamic_shapes=({0: Dim("n")},)), "m.pt2")
    assert_close(ferrule.compile("m.pt2", device="sim")(X), model(X))
    assert not driver.python_command("compile", "m.pt2", "-o", "m.ferrule").returncode
    assert_close(ferrule.load("m.ferrule", "sim")(X), model(X))


@pytest.mark.parametrize("name", ["m.pt", "m.pt2", "m.safetensors"])
def test_a_checkpoint_is_no_model(name):
    save = safetensors.torch.save_file if name == "m.safetensors" else torch.save
    save(nn.Linear(4, 4).state_dict(), name)
    with pytest.raises(ferrule.Error, match=r"PyTorch checkpoint|torch\.export\.save|no model"):
        ferrule.compile(name, device="sim")


def test_weights_that_overlap_are_replaced_together():
    model, x = nn.Sequential(nn.Linear(4, 3, bias=False), nn.Linear(3, 4, bias=False)), torch.randn(2, 4)
    model[1].weight = nn.Parameter(model[0].weight.data.t())
    ours, one = compiled(model, x), {"0.weight": torch.randn(3, 4)}
    for give in ours.set_weights, lambda weights: compiled(model, x, weights=weights):
        with pytest.raises(ferrule.InputError, match="share memory"):
            give(one)
    model.load_state_dict(one, strict=False)
    ours.set_weights(model.state_dict())
    assert_close(ours(x), model(x))
