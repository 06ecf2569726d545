"""Steps with a process group. Its ranks are processes on this machine, which talk over loopback."""

import copy
import math
import multiprocessing
import re
import subprocess
import sys
import traceback
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn

import ferrule
from harness.training import assert_same_state, changes_since, compile_step, eager_step
from locations import EXAMPLES

TIMEOUT = timedelta(seconds=120)


def join_group(backend, rank, count):
    store = f"file://{Path('store').absolute()}"
    dist.init_process_group(backend, store, TIMEOUT, count, rank)
    return dist.group.WORLD


@pytest.fixture(autouse=True)
def _loopback(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def mlp(seed):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(6, 7).requires_grad_(False), nn.Linear(7, 5), nn.Tanh(), nn.Linear(5, 3))


def matches_one_process_with_twice_the_batch(group, rank):
    model, whole = mlp(rank), mlp(0)
    calls = [(torch.randn(2, count, 6), 9 * torch.randn(2, count, 3)) for count in (4, 4, 4, 3)]
    optimizers = [torch.optim.SGD(each.parameters(), 0.1, momentum=0.9) for each in (model, whole)]
    options = {"max_grad_norm": 1, "accumulate": 2, "process_group": group}
    step = compile_step(model, F.mse_loss, optimizers[0], [x[rank] for x in calls[0]], "sim", **options)
    for number, (x, y) in enumerate(calls):
        torch.testing.assert_close(step(x[rank], y[rank]), F.mse_loss(whole(x[rank]), y[rank]).detach())
        (F.mse_loss(whole(x), y) / 2).backward()
        if number % 2:
            assert step.grad_norm() == pytest.approx(nn.utils.clip_grad_norm_(whole.parameters(), 1).item())
            optimizers[1].step()
            optimizers[1].zero_grad()
        assert_same_state(step, whole)
        step.save_checkpoint(f"rank{rank}-after{number + 1}")

    dist.barrier()
    with pytest.raises(ferrule.InputError, match=f"on rank {1 - rank} of 2, so"):
        step.load_checkpoint(f"rank{1 - rank}-after3")
    step.load_checkpoint(f"rank{rank}-after3")
    step(calls[3][0][rank], calls[3][1][rank])
    assert_same_state(step, whole)


def drops_otherwise_and_skips_together(group, rank):
    model, batch = nn.Sequential(nn.BatchNorm1d(16), nn.Dropout()), torch.randn(2, 8, 16).unbind()
    optimizer = torch.optim.Adam(model.parameters())
    step = compile_step(model, F.mse_loss, optimizer, batch, "sim", loss_scale=64, process_group=group)
    step.seed(1)
    losses = [torch.zeros(()), torch.zeros(())]
    dist.all_gather(losses, step(*batch))
    assert losses[0] != losses[1]

    before = step.get_weights()
    step(batch[0], batch[1] * (math.inf if rank else 1))
    changed = {name for name in changes_since(before, step) if not name.startswith("$at_last_update")}
    assert (changed, step.loss_scale()) == ({"$loss_scale", "$finite_steps", "$random"}, 32)


def refuses_models_that_differ(group, rank):
    model, batch = nn.Linear(2, 2, bias=bool(rank)), torch.ones(2, 1, 2).unbind()
    with pytest.raises(ferrule.InputError, match="ranks of the process group differ"):
        compile_step(model, F.mse_loss, torch.optim.SGD(model.parameters()), batch, process_group=group)


def run_rank(rank):
    try:
        group = join_group("gloo", rank, 2)
        matches_one_process_with_twice_the_batch(group, rank)
        drops_otherwise_and_skips_together(group, rank)
        refuses_models_that_differ(group, rank)
        dist.destroy_process_group()
    except BaseException:
        Path(f"failure{rank}").write_text(traceback.format_exc())
        raise


def test_two_ranks_over_gloo():
    ranks = [multiprocessing.get_context("spawn").Process(target=run_rank, args=(rank,)) for rank in (0, 1)]
    for each in ranks:
        each.start()
    for each in ranks:
        each.join(2 * TIMEOUT.seconds)
        each.kill()
    failures = "\n".join(path.read_text() for path in Path().glob("failure*"))
    assert [each.exitcode for each in ranks] == [0, 0], failures


@pytest.fixture(params=["gloo", pytest.param("nccl", marks=pytest.mark.gpu)])
def one_rank(request):
    """A group, the step's device, and that of PyTorch's tensors."""
    if request.param == "nccl" and not (torch.cuda.is_available() and dist.is_nccl_available()):
        pytest.skip("PyTorch cannot use NCCL")
    yield join_group(request.param, 0, 1), *(("cuda", "cuda") if request.param == "nccl" else ("sim", "cpu"))
    dist.destroy_process_group()


def test_one_rank_takes_the_same_path(one_rank, monkeypatch):
    group, device, place = one_rank
    monkeypatch.setattr("ferrule.training.buckets._BUCKET_ELEMENTS", 16)
    sums, all_reduce = [], dist.all_reduce
    model, example = mlp(0).to(place), (torch.ones(4, 6, device=place), torch.ones(4, 3, device=place))
    optimizer, axes = (
        torch.optim.SGD(model.parameters(), 0.1, momentum=0.9),
        {0: torch.export.Dim("n", max=8)},
    )
    steps = [
        compile_step(
            model, F.mse_loss, optimizer, example, device, process_group=group, dynamic_shapes=shapes
        )
        for shapes in (None, (axes, axes))
    ]
    monkeypatch.setattr(
        dist, "all_reduce", lambda x, **options: sums.append(len(x)) or all_reduce(x, **options)
    )
    for count in 4, 4, 3, 4:
        batch = torch.randn(count, 6, device=place), torch.randn(count, 3, device=place)
        losses = [step(*batch) for step in steps]
        torch.testing.assert_close(losses, [eager_step(model, F.mse_loss, optimizer, batch)] * 2)
    assert sums == [20, 40] * 8
    for step in steps:
        assert_same_state(step, model)
    assert not steps[0](*(x.cpu() for x in example)).is_cuda

    for action in steps[0].replay, lambda: steps[0].save("step.ferrule"), lambda: copy.deepcopy(steps[0]):
        with pytest.raises(ferrule.InputError, match="a step with a process group"):
            action()
    with pytest.raises(ferrule.InputError, match="DistributedDataParallel wraps"):
        compile_step(nn.parallel.DistributedDataParallel(model), F.mse_loss, optimizer, example)


def test_the_example_runs_under_torchrun(device):
    if device == "cuda" and not (torch.cuda.is_available() and dist.is_nccl_available()):
        pytest.skip("PyTorch cannot use NCCL")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*torchrun, EXAMPLES / "train_distributed.py", "--device", device, "--epochs=2"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    first, second = map(float, re.findall(r"loss ([\d.]+)", done.stdout))
    assert second < first / 2


@pytest.mark.torch_cuda
@pytest.mark.alone
def test_an_output_is_signalled_long_before_the_graph_ends():
    class Early(nn.Module):
        def forward(self, x):
            late = x
            for _ in range(40):
                late = (late @ x).tanh()
            return {"early": x + 1, "late": late}

    x, side = torch.randn(2048, 2048, device="cuda"), torch.cuda.Stream()
    model = ferrule.compile(Early(), (x,))
    model(x)
    event = model._executor.event_of(next(iter(model._outputs)))
    start, seen, end = (torch.cuda.Event(enable_timing=True) for _ in range(3))
    for value in 1, 2:
        x.fill_(value)
        start.record()
        early = model(x)["early"]
        end.record()
        side.wait_event(event)
        with torch.cuda.stream(side):
            copied = early.clone()
            seen.record()
        torch.cuda.synchronize()
        assert copied.eq(value + 1).all()
    assert start.elapsed_time(seen) < start.elapsed_time(end) / 2
