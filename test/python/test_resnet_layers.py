"""The benchmark's convolutions are right with weights and statistics that are given at run time."""

import pytest

import trial
from artifacts import compile_all
from check import checked_error, reference
from harness.driver import inspect
from harness.reduced import FUSIONS, output_and_reference, reduced
from models import conv
from workloads import RESNET50_LAYERS

each_layer = pytest.mark.parametrize("layer", RESNET50_LAYERS, ids=range(len(RESNET50_LAYERS)))


def each_fusion_of(layer):
    return [conv(fusion, layer, fusion, weights_are_inputs=True) for fusion in FUSIONS]


@each_layer
def test_reduced_size(layer):
    launches = {}
    for workload in each_fusion_of(reduced(layer)):
        assert checked_error(workload, *output_and_reference(workload, "sim")) <= workload.error_bound
        launches[workload.name] = len(inspect("model.mlir")["launches"])
    assert max(launches.values()) == launches["conv"], launches


@pytest.mark.torch_cuda
@each_layer
def test_full_size(layer, tmp_path):
    workloads, launches = each_fusion_of(layer), {}
    artifacts = compile_all(workloads, tmp_path)
    for workload in workloads:
        artifact = artifacts[workload.name].result()
        module, inputs = artifact.load_module(), workload.make_inputs("cuda")
        expected = reference(workload, module, inputs)
        with trial.load(workload, artifact, workload.arguments(module, inputs)) as loaded:
            loaded.replay()
            assert checked_error(workload, loaded.output, expected) <= workload.error_bound
        launches[workload.name] = artifact.launches
    assert max(launches.values()) == launches["conv"], launches
