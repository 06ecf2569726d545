"""A run fails where the data breaks a condition that the trace took for granted."""

import numbers

import pytest
import torch
from torch import tensor
from torch.export import Dim

import ferrule
from harness.dynamic import compile_dynamic
from harness.modules import Holder, compiled
from harness.translation import check, check_calls, check_refused

TWO, THREE = tensor([[1.0, -2, 3, -4, 0], [0.25, -2, 3, -4, 5]])


def count(x):
    return (x > 0).sum().item()


def checked(number, condition):
    torch._check(condition(number))
    return number


def all_below_4(x):
    torch._check_tensor_all(x < 4)
    return -x


def in_an_unused_branch(x):
    torch.cond(x[0] > 0, lambda x: x * checked(count(x), lambda n: n == 2), torch.neg, (x,))
    return -x


# Each takes TWO, and rejects THREE.
CONDITIONS = {
    "a remainder": lambda x: x * checked(count(x), lambda n: n % 2 == 0),
    "a constant": lambda x: x[: checked(count(x), lambda n: n == 2)],
    "two numbers": lambda x: x * checked(count(x), lambda n: n == count(-x)),
    "a float": lambda x: x * checked(x[0].item(), lambda first: first > 0.5),
    "a truth value": lambda x: x if checked((x[4] == 0).item(), lambda holds: holds) else -x,
    "a tensor": all_below_4,
    "an assertion": lambda x: (torch._assert_async(x.max() < 4), -x)[1],
    "a size": lambda x: x * checked(x[x > 0].shape[0], lambda n: n == 2),
    "two sizes": lambda x: x * checked(x[x > 0].shape[0], lambda n: n == x[x < 0].shape[0]),
    "a least size": lambda x: x * checked(x[x <= 0].shape[0], lambda n: n >= 3),
    "a slice": lambda x: checked(x[count(x) :], lambda y: y.shape[0] == 3),
    "a view": lambda x: x[:4][x[:4] > x[4] / 2].view(-1, 2).sum(0),
    "a loop": lambda x: ferrule.loop(2, lambda _, y: y * checked(count(y), lambda n: n == 2), x),
}


def assert_rejected(ours, x):
    with pytest.raises(ferrule.InputError, match="PyTorch rejects"):
        ours(x)


@pytest.mark.parametrize("name", CONDITIONS)
def test_a_broken_condition_fails_the_call(name):
    ours = check_calls(function := CONDITIONS[name], (TWO,))
    with pytest.raises(RuntimeError):
        function(THREE)
    assert_rejected(ours, THREE)


def test_an_exported_program_keeps_its_conditions(device):
    program = torch.export.export(Holder(lambda _, x: CONDITIONS["a constant"](x)), (TWO,))
    ours = ferrule.compile(program, device=device)
    assert ours(TWO).tolist() == [1, -2]
    assert_rejected(ours, THREE)


def stated_equal(a, b):
    torch._check(a.shape[0] == b.shape[0])
    return a + b


def taken_as_equal(a, b):
    y = a + b
    return y if a.shape == b.shape else -y


@pytest.mark.parametrize("meet", [stated_equal, taken_as_equal])
def test_selections_whose_sizes_are_compared_do_not_broadcast(meet):
    assert_rejected(check_calls(lambda x: meet(x[x > 0], x[x < 0]), (TWO,)), tensor([1.0, 2, 3, -4, 0]))


def test_nor_do_those_of_an_exported_program():
    program = torch.export.export(Holder(lambda _, x: stated_equal(x[x > 0], x[x < 0])), (TWO,))
    assert_rejected(ferrule.compile(program, device="reference"), tensor([1.0, 2, 3, -4, 0]))


def test_a_condition_on_one_selection_lets_it_broadcast():
    def function(x):
        return checked(x[x > 0], lambda y: y.shape[0] > 0) + x[x < 0]

    check_calls(function, (TWO,), (tensor([1.0, 2, 3, -4, 0]),))


def test_a_condition_follows_a_dynamic_size():
    model = Holder(lambda _, x: x * checked(count(x), lambda n: n == x.shape[0]))
    ours = compiled(model, torch.ones(3), dynamic_shapes=(({0: Dim("n", max=8)},),))
    assert ours(torch.ones(2)).tolist() == [2, 2]
    assert_rejected(ours, TWO)


def test_a_dynamic_input_is_no_constant():
    sizes = (({0: Dim("n", min=2, max=3)},),)
    ours = compiled(Holder(lambda _, x: x * x.sum().item()), torch.ones(3), dynamic_shapes=sizes)
    assert ours(tensor([1.0, 4])).tolist() == [5, 20]


def test_the_condition_of_a_branch_holds_only_there():
    def branching(_, x, k):
        y = torch.cond(k > 0, lambda: x * checked(k.item(), lambda n: n == 2), lambda: x * k.item())
        return y + k.item()

    ours = compiled(Holder(branching), TWO, tensor(2))
    for k in 2, -5:
        torch.testing.assert_close(ours(TWO, tensor(k)), TWO * k + k)
    with pytest.raises(ferrule.InputError, match="PyTorch rejects"):
        ours(TWO, tensor(3))


def test_so_does_that_of_a_branch_whose_result_is_unused():
    ours = compiled(Holder(lambda _, x: in_an_unused_branch(x)), TWO)
    torch.testing.assert_close(ours(-THREE.abs()), THREE.abs())
    assert_rejected(ours, THREE)


def test_what_holds_by_nature_needs_no_further_output():
    def function(x):
        x.unique()
        squares = x[x > 0] * x[x > 0]
        largest = squares.topk(torch.sym_min(squares.shape[0], 3)).values
        return largest.sum() / squares.shape[0] + x[: count(x)].sum() * (x[0] > 0).item()

    assert len(check_calls(function, (TWO,), (THREE,)).info()["outputs"]) == 1


def test_a_condition_that_cannot_be_computed_is_refused():
    check_refused("_unique2", lambda x: x * checked(x.unique().shape[0], lambda n: n == 5), TWO)


def test_a_number_has_the_type_that_it_has_in_pytorch():
    def function(x):
        n, first, holds = count(x), x[0].item(), (x[0] > 0).item()
        answers = isinstance(n, int), isinstance(n, numbers.Integral), isinstance(n, float), type(n) is int
        return x[:1] * tensor([*answers, isinstance(first, float), isinstance(holds, bool)])

    check(function, TWO)


def test_a_window_of_a_dynamic_tensor_must_lie_within_it():
    x, rows = torch.arange(27.0).view(9, 3), [{0: Dim("rows", min=2, max=20)}, None]
    ours = compile_dynamic(lambda x, k: x.narrow(0, k.item(), 2), [x[:6], tensor(1)], rows, "reference")
    assert torch.equal(ours(x, tensor(7)), x[7:])
    with pytest.raises(ferrule.InputError, match="PyTorch rejects"):
        ours(x, tensor(8))
