"""The C API on a GPU."""

import numpy as np
import pytest
import torch

from ferrule.execution.runtime import Code, ElementType, Instance, Model, Role
from harness import models
from harness.accuracy import Accuracy, assert_matches_twin
from harness.driver import compile_artifact, ferrule
from harness.status import fails_with
from locations import EXAMPLES

pytestmark = pytest.mark.gpu


@pytest.fixture
def add_one(own):
    ferrule("compile", EXAMPLES / "add_one.mlir", "-o", "add_one.ferrule")
    return own(Instance(own(Model("add_one.ferrule"))))


@pytest.fixture
def network(own):
    return own(Model(compile_artifact(models.network(), "--strip")))


def draw(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def assert_computes_network(instance, seed=0, launch=Instance.launch, **weights):
    x = draw(2, 24, 8, seed=seed)
    instance.set_input("x", x)
    launch(instance)
    assert_matches_twin(network_with(x=x, **weights), {"y": instance.get_output("y")}, Accuracy.NETWORK)


def network_with(**replaced):
    """The compiled network's twin, with some tensors replaced."""
    weights = {name: value.twin for name, value in models.network().weights.items()}
    return models.network(**(weights | replaced))


@pytest.mark.parametrize("mode", ["automatic_capture", "manual_capture", "no_graph"])
def test_add_one_is_exact_on_new_inputs(add_one, mode):
    if mode == "manual_capture":
        add_one.capture()
    launch = add_one.launch_kernels if mode == "no_graph" else add_one.launch
    for seed in range(3):
        x = draw(32, seed=seed)
        add_one.set_input("x", x)
        launch()
        np.testing.assert_array_equal(add_one.get_output("y"), x + 1)


def test_graph_and_single_launches_can_alternate(network, own):
    instance = own(Instance(network))
    for seed, launch in enumerate([Instance.launch, Instance.launch_kernels] * 2):
        assert_computes_network(instance, seed, launch)


def test_lists_tensors(network):
    assert network.tensors(Role.INPUT) == {"x": (ElementType.F32, (2, 24, 8), 1536)}
    assert network.tensors(Role.OUTPUT) == {"y": (ElementType.F32, (2, 64, 64), 32768)}
    assert network.tensors(Role.WEIGHT).keys() == {"first", "mean", "variance", "second"}


def test_wrong_input_is_refused(add_one):
    with fails_with(Code.INVALID_ARGUMENT, "sample"):
        add_one.set_input("sample", draw(32))
    with fails_with(Code.INVALID_ARGUMENT, "128.*124|124.*128"):
        add_one.set_input("x", draw(31))


@pytest.mark.parametrize("name", ["second", "variance", "first"], ids=["packed", "folded_into", "folded"])
def test_new_weight_reaches_a_captured_graph(network, own, name):
    instance = own(Instance(network))
    assert_computes_network(instance)
    _, shape, _ = network.tensors(Role.WEIGHT)[name]
    weight = abs(draw(*shape)) + 0.5 if name == "variance" else draw(*shape) / 10
    network.set_weights({name: weight})
    assert_computes_network(instance, **{name: weight})


def test_wrong_weight_changes_nothing(network, own):
    with fails_with(Code.INVALID_ARGUMENT, "third"):
        network.set_weights({"mean": draw(32), "third": draw(32)})
    with fails_with(Code.INVALID_ARGUMENT, "variance"):
        network.set_weights({"mean": draw(32), "variance": draw(31)})
    variance = abs(draw(32)) + 0.5
    network.set_weights({"variance": variance})  # would fold a mean that had slipped in
    assert_computes_network(own(Instance(network)), variance=variance)


def test_instance_outlives_its_model(network, own):
    instance = own(Instance(network))
    network.close()
    assert_computes_network(instance)


@pytest.mark.torch_cuda
def test_two_instances_run_side_by_side(network, own):
    runs = [(own(Instance(network)), torch.cuda.Stream(), draw(2, 24, 8, seed=seed)) for seed in (1, 2)]
    for instance, stream, x in runs:
        instance.set_input("x", x, stream.cuda_stream)
    for instance, stream, _ in runs * 50:
        instance.launch(stream.cuda_stream)
    for instance, stream, x in runs:
        results = {"y": instance.get_output("y", stream.cuda_stream)}
        assert_matches_twin(network_with(x=x), results, Accuracy.NETWORK)


@pytest.mark.torch_cuda
def test_callers_workspace_may_hold_anything(network, own):
    workspace = torch.empty(network.workspace_size, dtype=torch.uint8, device="cuda")
    instance = own(Instance(network, workspace))
    for filler in (0xFF, 0x01):
        workspace.fill_(filler)
        assert_computes_network(instance, seed=filler)
        assert (workspace != filler).any()


@pytest.mark.torch_cuda
def test_unfit_workspace_is_refused(network):
    size = network.workspace_size
    memory = torch.empty(size + 4, dtype=torch.uint8, device="cuda")
    with fails_with(Code.INVALID_ARGUMENT, str(size)):
        Instance(network, memory[: size - 1])
    with fails_with(Code.INVALID_ARGUMENT, "align"):
        Instance(network, memory[4:])


@pytest.mark.torch_cuda
def test_rebinding_after_capture(add_one):
    add_one.capture()
    xs, ys = torch.randn(3, 32, device="cuda"), torch.zeros(3, 32, device="cuda")
    for x, y in zip(xs, ys, strict=True):
        add_one.bind(Role.INPUT, "x", x)
        add_one.bind(Role.OUTPUT, "y", y)
        add_one.launch()
    assert torch.equal(ys, xs + 1)

    xs[-1] = 5
    add_one.launch()
    assert torch.equal(ys, xs + 1)


@pytest.mark.torch_cuda
def test_binding_null_returns_to_the_instances_memory(add_one):
    x, y = draw(32), torch.zeros(32, device="cuda")
    add_one.set_input("x", x)
    add_one.bind(Role.OUTPUT, "y", y)
    add_one.capture()
    add_one.bind(Role.OUTPUT, "y", None)
    add_one.launch()
    np.testing.assert_array_equal(add_one.get_output("y"), x + 1)
    assert not y.any()


@pytest.mark.torch_cuda
def test_unfit_bindings_are_refused(add_one):
    memory = torch.zeros(128, device="cuda")
    with fails_with(Code.INVALID_ARGUMENT, "align"):
        add_one.bind(Role.INPUT, "x", memory[1:33])
    with fails_with(Code.INVALID_ARGUMENT, "128"):
        add_one.bind(Role.INPUT, "x", memory[:16])
    with fails_with(Code.INVALID_ARGUMENT, "sample"):
        add_one.bind(Role.INPUT, "sample", memory[:32])
    add_one.bind(Role.INPUT, "x", memory[:32])
    add_one.bind(Role.OUTPUT, "y", memory[16:48])
    with fails_with(Code.INVALID_ARGUMENT, "overlap"):
        add_one.launch()

    add_one.bind(Role.OUTPUT, "y", memory[32:64])
    add_one.launch()
    assert memory.tolist() == [0] * 32 + [1] * 32 + [0] * 64

    add_one.bind(Role.INPUT, "x", memory[32:64])
    add_one.bind(Role.OUTPUT, "y", memory[:32])
    add_one.launch()
    assert memory.tolist() == [2] * 32 + [1] * 32 + [0] * 64
