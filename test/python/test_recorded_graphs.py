"""A CUDA graph of the caller's stays right, whatever happens to the model afterwards."""

import ctypes
import gc

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

import ferrule
from ferrule.execution.runtime import Instance, Model
from harness.dynamic import compile_dynamic
from harness.modules import Holder

pytestmark = pytest.mark.torch_cuda


@pytest.fixture
def relu():
    return compile_dynamic(torch.relu, [torch.zeros(4, 64, device="cuda")], [{0: Dim("b", max=256)}], "cuda")


def recorded(run, stream=None):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        result = run()
    return graph, result


def blocking_stream():
    """One that waits for the legacy stream, so that any work there spoils its capture."""
    handle = ctypes.c_void_p()
    assert not ctypes.CDLL("libcuda.so.1").cuStreamCreate(ctypes.byref(handle), 0)
    return torch.cuda.ExternalStream(handle.value)


def deep_model():
    return nn.Sequential(*[nn.Linear(512, 512), nn.LayerNorm(512)] * 24).cuda()


def test_the_fixed_buffers_never_move(relu):
    relu.set_input(np.ones((4, 64), "f"))
    graph, _ = recorded(relu.replay)
    graph.replay()
    assert (relu.get_output() == 1).all()
    assert (relu.run(np.full((200, 64), 2, "f")) == 2).all()
    relu.run(torch.zeros(4, 64, device="cuda"))
    relu.set_input(torch.full((4, 64), 7.0, device="cuda"))
    graph.replay()
    assert (relu.get_output() == 7).all()


def test_nor_do_those_of_the_c_api(relu, own):
    relu.save("relu.ferrule")
    instance = own(Instance(own(Model("relu.ferrule"))))
    (name,) = (port["name"] for port in relu.info()["inputs"])
    instance.set_input(name, np.ones((4, 64), "f"))
    graph, _ = recorded(lambda: instance.launch(torch.cuda.current_stream().cuda_stream))
    instance.set_sizes({"b": 200})
    instance.set_input(name, np.full((200, 64), 3, "f"))
    graph.replay()
    assert instance.get_output("output0")[:5, 0].tolist() == [3, 3, 3, 3, 0]


@pytest.mark.parametrize("stream", [torch.cuda.Stream, blocking_stream])
def test_a_first_use_inside_a_capture(relu, stream):
    x = torch.ones(200, 64, device="cuda")
    relu.set_input(np.zeros((4, 64), "f"))
    graph, results = recorded(lambda: (relu(x), relu.run(x + 1)), stream())
    graph.replay()
    assert [y.unique().tolist() for y in results] == [[1], [2]]


@pytest.mark.parametrize("stream", [torch.cuda.Stream, blocking_stream])
def test_a_model_may_end_inside_a_capture(stream):
    x = torch.ones(4, device="cuda")
    models = [ferrule.compile(nn.ReLU(), (x,))]
    models[0](x)
    graph, y = recorded(lambda: (models.clear(), x + 1)[1], stream())
    graph.replay()
    assert (y == 2).all()


def test_two_graphs_run_side_by_side():
    inputs = [torch.randn(256, 512, device="cuda") for _ in range(2)]
    model = ferrule.compile(deep_model(), (inputs[0],))
    wanted, streams = [model(x) for x in inputs], [torch.cuda.Stream() for _ in inputs]
    graphs, results = zip(*(recorded(lambda x=x: model(x)) for x in inputs), strict=True)
    for _ in range(100):
        for graph, stream in zip(graphs, streams, strict=True):
            with torch.cuda.stream(stream):
                graph.replay()
        torch.cuda.synchronize()
        assert all(map(torch.equal, results, wanted))


def test_a_graph_outlives_its_model():
    x = torch.randn(256, 512, device="cuda")
    models = [ferrule.compile(deep_model(), (x,))]
    wanted, (graph, y) = models[0](x), recorded(lambda: models[0](x))
    models.clear()
    gc.collect()
    ferrule.compile(deep_model(), (x,))(x)  # It would take the memory of the first.
    graph.replay()
    assert torch.equal(y, wanted)


@pytest.mark.alone
def test_a_graphs_memory_comes_back():
    x = torch.randn(4096, 512, device="cuda")
    model = ferrule.compile(deep_model(), (x,))

    def free_after(count):
        for _ in range(count):
            recorded(lambda: model(x))[0].replay()
            torch.cuda.synchronize()
        torch.cuda.empty_cache()
        return torch.cuda.mem_get_info()[0]

    assert free_after(3) - free_after(50) < 4 * model.info()["workspace_bytes"]


def test_a_recorded_run_that_fails_gives_nan():
    model = Holder(lambda _, x: x[x > 0].max())
    x = torch.arange(4.0, device="cuda")
    ours = ferrule.compile(model.eval(), (x,))
    graph, result = recorded(lambda: ours(x))
    graph.replay()
    assert result == 3
    x.neg_()
    graph.replay()
    assert result.isnan()
