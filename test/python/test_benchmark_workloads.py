"""The benchmark's larger workloads, at small sizes: what Ferrule and Inductor are given is the module."""

from dataclasses import replace

import pytest
import torch

import ferrule
from architectures import TOKENS, published, transformer
from attention_gradients import with_backward
from check import check_movement, checked_error, reference
from image_workloads import diffusion_unet, group_norm_resnet, unet2d, vae_decoder
from layer_workloads import argmax, bicubic, cumsum, f32_product, log_softmax, transposed_conv
from mixed_workloads import classifier_training, gpt2_training, small_mlp_training
from models import lstm, policy_sampler
from time_inductor import compiled
from training import check_descent
from transformer_workloads import attention, decoder, flow_policy
from workload import NoResultError, joined

POLICY = flow_policy(layers=2, width=16, head=8, img_size=28, embed_dim=32, depth=1, num_heads=2)
LAYERS = [
    f32_product("tf32", 24, "tf32"),
    f32_product("f32", 24, "auto"),
    transposed_conv(2, 8, 5, 4),
    cumsum(3, 500),
    log_softmax(3, 500),
    argmax(5, 500),
    bicubic(3, 9),
    with_backward(attention(2, 4, 4, 9, 13, 8)),
    with_backward(attention(1, 4, 2, 12, 12, 8, causal=True)),
]
NETWORKS = [
    POLICY,
    decoder("small", 2, 32, 48, 4, 2, vocabulary=1000, length=16, position=9),
    lstm(4, 8, 16),
    unet2d(16, (4, 8, 16)),
    group_norm_resnet(32),
    published(
        "t5",
        transformer("T5Model", d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2),
        {"input_ids": ((2, 9), TOKENS), "decoder_input_ids": ((2, 5), TOKENS)},
    ),
]
DIFFUSERS = [
    vae_decoder(4, (32, 64)),
    diffusion_unet(
        4,
        block_out_channels=(32, 64),
        layers_per_block=1,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
    ),
]
GPT2 = gpt2_training(2, 8, vocabulary=50, layers=1, width=16, heads=2)


def each_of(*workloads):
    return pytest.mark.parametrize("workload", workloads, ids=lambda workload: workload.name)


@each_of(*LAYERS, *NETWORKS, *DIFFUSERS)
def test_translation_passes_the_check(workload):
    if workload in DIFFUSERS:
        pytest.importorskip("diffusers")
    module, inputs = workload.make_module(), workload.make_inputs("cpu")
    model = ferrule.compile(workload.translate(module), device="reference")
    outputs = model(*workload.arguments(module, inputs))
    output = joined(outputs) if isinstance(outputs, tuple) else outputs
    assert checked_error(workload, output, reference(workload, module, inputs)) <= workload.error_bound
    check_movement(output, reference(workload, module, workload.make_inputs("cpu", seed=2)))


def test_one_wrong_index_gets_no_time():
    workload = argmax(100, 32_000)
    expected = reference(workload, workload.make_module(), workload.make_inputs("cpu"))
    output = expected.clone()
    output[7] += 1
    with pytest.raises(NoResultError, match="exceeds"):
        checked_error(workload, output, expected)


@each_of(GPT2, small_mlp_training(16), classifier_training("resnet", "test_resnet", 4, side=64))
def test_only_a_right_mixed_step_gets_a_time(workload):
    module, inputs = workload.make_module(), workload.make_inputs("cpu")
    step = ferrule.compile(workload.translate(module), device="reference", precision=workload.precision)
    loss = step(*workload.arguments(module, inputs))
    ours = workload.outcome(
        loss, module, {name: torch.from_numpy(x) for name, x in step.get_weights().items()}
    )
    error, bound = workload.check_first_step(ours, module, inputs, seed=0)
    assert error < bound < 0.5
    for what, wrong in [
        ("loss", replace(ours, loss=loss * 1.1)),
        ("update", replace(ours, change=ours.change * 0)),
        ("gradient", replace(ours, moments=ours.moments * 2)),
    ]:
        with pytest.raises(NoResultError, match=what):
            workload.check_first_step(wrong, module, inputs, seed=0)
    check_descent(loss, step(*workload.arguments(module, inputs)))
    with pytest.raises(NoResultError, match="the loss went"):
        check_descent(loss, loss)


@pytest.fixture
def graphs(monkeypatch):
    """Those that `torch.compile` traces. They run as they are, since Inductor would take minutes."""
    traced, compile_with = [], torch.compile

    def backend(graph, _inputs):
        traced.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", lambda *x, **options: compile_with(*x, backend=backend, **options))
    with torch._inductor.config.patch(freezing=False), torch._dynamo.config.patch(recompile_limit=8):
        precisions = torch.backends.cuda.matmul.fp32_precision, torch.backends.cudnn.benchmark
        yield traced
        torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cuda.matmul.fp32_precision, torch.backends.cudnn.benchmark = precisions
    torch.compiler.reset()


@pytest.mark.parametrize(
    ("workload", "count"),
    [(POLICY, 2), (policy_sampler("denoise", steps=3, width=16), 1), (NETWORKS[1], 1)],
    ids=["policy", "sampler", "decoder"],
)
def test_inductor_gets_each_part_once(workload, count, graphs):
    output = compiled(workload, "cpu")()
    assert len(graphs) == count
    expected = reference(workload, workload.make_module(), workload.make_inputs("cpu"))
    assert checked_error(workload, workload.as_declared(output), expected) <= workload.error_bound


@each_of(GPT2, small_mlp_training(16))
def test_inductor_gets_a_step_as_one_graph(workload, graphs):
    step = compiled(workload, "cpu")
    check_descent(step(), step())
    assert len(graphs) == 1
