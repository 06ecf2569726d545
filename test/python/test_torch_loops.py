"""`ferrule.loop`, in plain PyTorch and through each tracer, against the `for` that it stands for."""

import functools
import os
import subprocess
import sys

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import ferrule
from ferrule.from_torch import import_module
from harness.modules import Holder, compiled
from locations import REPOSITORY
from models import Function

STEPS = 4


def plain_loop(count, body, *carried):
    for i in range(count):
        carried = body(torch.tensor(i), *carried)
        carried = (carried,) if isinstance(carried, torch.Tensor) else tuple(carried)
    return carried[0] if len(carried) == 1 else carried


def scheduled(loop, m, x):
    def step(i, x):
        t = STEPS - 1 - i
        gain, damping, sigma = m.table[t]
        return gain * x - damping * m.block(x) + sigma * m.noise[t]

    return loop(STEPS, step, x)


def counter_arithmetic(loop, _, x):
    return loop(STEPS, lambda i, y: torch.where(i < 2, y * (i + 1), y - i / STEPS) + (x * i).sin(), x)


def index_forms(loop, m, x):
    def step(i, x):
        picked = (
            m.noise[-1 - i] + m.noise[i, 1] + m.noise[0, :, i, None] + m.noise[None, ..., i][0, i, :, None]
        )
        return x / 2 + picked + m.noise[[0, 2], 1, i].sum()

    return loop(STEPS, step, x)


def several_values(loop, m, x):
    def step(i, a, b, total, flag):
        return b, m.block(a), total + i, ~flag

    return loop(3, step, x, -x, x.new_zeros((), dtype=torch.int64), x > 0)


def nested(loop, m, x):
    def outer(i, x):
        return loop(3, lambda j, y: m.block(y) * m.table[i, j] + x, x.tanh())

    return loop(2, outer, x)


def in_sequence(loop, m, x):
    first = loop(2, lambda _, y: m.block(y), x)
    return loop(3, lambda i, y: y * m.table[i, 0] + first, first) + m.block(x)


def collecting(loop, m, x):
    def step(i, x, history):
        x, history = m.block(x), history.clone()
        history[i] = x
        history[i, 0] += 1
        return x, history

    return loop(STEPS, step, x, x.new_zeros(STEPS, *x.shape))


def outer_result(loop, _, x):
    return loop(2, lambda _, a, _b: (a + 1, x), x, 2 * x)


def no_iterations(loop, m, x):
    return loop(0, lambda _, y: m.block(y), x + 1)


def one_iteration(loop, m, x):
    return loop(1, lambda i, y: m.block(y) + m.noise[i], x)


# Each function, and how many loops it has.
CASES = {
    scheduled: 1,
    counter_arithmetic: 1,
    index_forms: 1,
    several_values: 1,
    nested: 2,
    in_sequence: 2,
    collecting: 1,
    outer_result: 1,
    no_iterations: 0,
    one_iteration: 1,
}
each_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)


class Model(nn.Module):
    def __init__(self, case, loop=ferrule.loop):
        super().__init__()
        torch.manual_seed(0)
        self.case, self.loop = case, loop
        self.block = nn.Sequential(nn.Linear(8, 8), nn.ReLU(inplace=True), nn.LayerNorm(8))
        self.register_buffer("table", torch.rand(STEPS, 3))
        self.register_buffer("noise", torch.randn(STEPS, 2, 8))

    def forward(self, x):
        return self.case(self.loop, self, x)


@pytest.fixture
def x():
    torch.compiler.reset()
    return torch.randn(2, 8, generator=torch.Generator().manual_seed(1))


def expected(case, x):
    with torch.no_grad():
        return Model(case, plain_loop)(x)


@each_case
def test_plain_pytorch_runs_the_for(case, x):
    assert_close(Model(case)(x), expected(case, x), rtol=0, atol=0)


@each_case
def test_plain_pytorch_reads_no_value_on_the_host(case, x):
    Model(case).to("meta")(x.to("meta"))


@pytest.mark.torch_cuda
@torch.no_grad()
@pytest.mark.parametrize("case", [scheduled, counter_arithmetic, nested, collecting])
def test_plain_pytorch_can_capture_it(case, x):
    model, fixed, graph = Model(case).cuda(), torch.zeros_like(x, device="cuda"), torch.cuda.CUDAGraph()
    model(fixed)
    with torch.cuda.graph(graph):
        y = model(fixed)
    fixed.copy_(x)
    graph.replay()
    assert_close(y, model(fixed))


def test_gradients_pass_through_it(x):
    def gradients(model):
        inputs = [x.requires_grad_(), model.table.requires_grad_(), *model.parameters()]
        return torch.autograd.grad(model(x).square().sum(), inputs)

    assert_close(gradients(Model(scheduled)), gradients(Model(scheduled, plain_loop)))


@each_case
def test_each_becomes_one_loop(case, x):
    assert import_module(Model(case), (x,)).network.text.count("net.loop") == CASES[case]


@each_case
def test_compiled(case, x, device):
    compiled = ferrule.compile(Model(case), (x,), device=device, precision="strict")
    assert_close(compiled(x), expected(case, x))


def test_the_body_is_not_unrolled_and_keeps_its_names(x):
    def long(loop, m, x):
        return loop(10**6, lambda _, y: m.block(y), x)

    with torch.inference_mode():
        text = import_module(Model(long), (x,)).network.text
    (line,) = (line for line in text.partition("count 1000000")[2].splitlines() if "net.linear" in line)
    assert line.endswith('loc("block.0")')


def test_weights_in_the_body_can_be_replaced(x):
    model = Model(scheduled).requires_grad_(False)
    compiled = ferrule.compile(model, (x,), device="sim", precision="strict")
    model.table.mul_(0.5)
    model.block[0].weight.neg_()
    compiled.set_weights(model.state_dict())
    assert_close(compiled(x), model(x))


@pytest.mark.parametrize(("case", "strict"), [(nested, False), (counter_arithmetic, True)])
def test_an_exported_program_compiles(case, x, strict):
    torch.export.save(torch.export.export(Model(case), (x,), strict=strict), "model.pt2")
    compiled = ferrule.compile(torch.export.load("model.pt2"), device="reference")
    assert_close(compiled(x), expected(case, x))


def test_pytorch_does_not_run_an_exported_loop(x):
    with pytest.raises(ferrule.ModelError, match=r"only ferrule\.compile"):
        torch.export.export(Model(scheduled), (x,)).module()(x)


@torch.no_grad()
@pytest.mark.parametrize("case", [scheduled, nested, collecting])
@pytest.mark.parametrize(("backend", "options"), [("ferrule", {"device": "reference"}), ("eager", None)])
def test_torch_compile_unrolls_it(case, x, backend, options):
    compiled = torch.compile(Model(case), backend=backend, fullgraph=True, options=options)
    assert_close(compiled(x), expected(case, x))


def test_the_onnx_exporter_unrolls_it(x):
    torch.onnx.export(Model(scheduled).eval(), (x,), "model.onnx", verbose=False)
    assert_close(ferrule.compile("model.onnx", device="reference")(x), expected(scheduled, x))


@pytest.mark.parametrize(
    ("body", "saying"),
    [
        (lambda _, y: y[:1], r"\(float32\[2, 8\]\), but returns \(float32\[1, 8\]\)"),
        (lambda _, y: y.half(), r"returns \(float16\[2, 8\]\)"),
        (lambda _, y: (y, y), r"returns \(float32\[2, 8\], float32\[2, 8\]\)"),
        (lambda _, _y: None, r"returns \(NoneType\)"),
    ],
)
def test_the_body_must_return_what_it_carries(x, body, saying):
    model = Function(lambda x: ferrule.loop(2, body, x))
    for run in model, lambda x: import_module(model, (x,)):
        with pytest.raises(ferrule.ModelError, match=saying):
            run(x)


@pytest.mark.parametrize(
    ("count", "carried"), [(-1, [torch.ones(1)]), (2.0, [torch.ones(1)]), (2, []), (2, [1.0])]
)
def test_wrong_arguments_are_refused(count, carried):
    with pytest.raises(ferrule.InputError, match="loop"):
        ferrule.loop(count, lambda _, y: y, *carried)


def changes_outer(x):
    total = torch.zeros(8)
    return ferrule.loop(3, lambda _, y: y + total[2:].add_(1).sum(), x)


def changes_carried(x):
    return ferrule.loop(3, lambda _, y: y.add_(x), x)


def leaks(x, keep):
    seen = []
    y = ferrule.loop(3, lambda _, y: seen.append(y + 1) or y * 2, x)
    return seen[-1] + y if keep else seen[-1]


def rebinds(x):
    scale = torch.ones(())

    def step(_, y):
        nonlocal scale
        scale = scale * 2
        return y + 1

    return ferrule.loop(3, step, x) * scale


@pytest.mark.parametrize(
    ("function", "saying"),
    [
        (changes_outer, "in place"),
        (changes_carried, "in place"),
        (lambda x: leaks(x, keep=True), "from the body"),
        (lambda x: leaks(x, keep=False), "from the body"),
        (rebinds, "from the body"),
        (lambda x: ferrule.loop(3, lambda i, y: y + 1 if i > 0 else y, x), "data-dependent"),
        (lambda x: ferrule.loop(3, lambda _, y: torch.special.airy_ai(y), x), "airy_ai"),
    ],
)
def test_a_body_that_cannot_be_traced_once_is_refused(x, function, saying):
    with pytest.raises(ferrule.ModelError, match=saying):
        import_module(Function(function), (x,))


def counting(x, loop=ferrule.loop):
    count = [0]

    def step(_, y):
        count[0] += 1
        return y + (count[0] > 5)

    return loop(9, step, x)


def counted_for_later(x):
    seen = []
    return ferrule.loop(9, lambda _, y: seen.append(1) or y * 2, x) / len(seen)


def added_later(x):
    count = 0

    def step(_, y):
        nonlocal count
        count += 1
        return y * 2

    return ferrule.loop(9, step, x) + count


def iterating(x):
    steps = iter([1, 1, 1, 2])
    return ferrule.loop(4, lambda _, y: y + next(steps), x)


def popping(x):
    return ferrule.loop(4, functools.partial(lambda pop, _, y: y + pop(), [2, 1, 1, 1].pop), x)


def keeping_the_first(x):
    kept = {}
    return ferrule.loop(3, lambda _, y: y + kept.setdefault("first", y), x)


def while_counting(x):
    def loop(count, step, x):
        return torch.while_loop(lambda i, _: i < count, lambda i, y: (i + 1, step(i, y)), (0, x))[1]

    return counting(x, loop)


@pytest.mark.parametrize(
    ("function", "saying"),
    [
        (counting, r"count of .*read at .*count\[0\] > 5"),
        (counted_for_later, r"seen of .*read at .*len\(seen\)"),
        (added_later, "count of"),
        (iterating, "steps of"),
        (popping, r"the body\.args"),
        (keeping_the_first, "kept of"),
        (while_counting, "count of"),
    ],
)
def test_a_body_that_passes_state_on_in_python_is_refused(x, function, saying):
    with pytest.raises(ferrule.ModelError, match=f"the body of a loop .* changes {saying}"):
        import_module(Function(function), (x,))


@pytest.mark.parametrize("function", [counting, added_later])
def test_such_a_body_is_not_exported(x, function):
    with pytest.raises(ferrule.ModelError, match="changes count of"):
        torch.export.export(Function(function), (x,))


def test_a_body_may_build_a_table_and_keep_what_nothing_reads(x):
    def noting(loop, m, x):
        def step(_, y):
            m.ramp = torch.arange(8) if m.ramp is None else m.ramp
            m.calls, m.last = m.calls + 1, y
            return y / 2 + m.ramp

        return loop(3, step, x)

    model = Model(noting)
    model.ramp, model.calls = None, 0
    compiled = ferrule.compile(model, (x,), device="reference")
    assert (model.ramp, model.calls) == (None, 0)
    assert_close(compiled(x), model(x))


def test_a_body_may_use_a_symbolic_number(x):
    def scaling(x):
        rows, largest = x.shape[0], x.max().item()
        return ferrule.loop(3, lambda _, y: y.view(rows, 2, 4).flip(1).flatten(1) * largest, x)

    shapes = (({0: torch.export.Dim("rows", max=4)},),)
    assert_close(compiled(Holder(lambda _, x: scaling(x)), x, dynamic_shapes=shapes)(x[:1]), scaling(x[:1]))


def test_importing_the_package_imports_no_pytorch():
    code = "import sys; from ferrule import loop; assert 'torch' not in sys.modules"
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY / "python")}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)
