"""A Slice whose bounds are known only at run time."""

import numpy as np
import pytest

import ferrule
from harness.onnx_models import compiled, parse, refused

X = np.arange(6, dtype=np.float32)


def moving(span, step, end="Add(s, span)"):
    text = f"g (float[6] x, int64[1] s) => (float[] y) {{ e = {end}  y = Slice(x, s, e, axis, step) }}"
    return parse(text, span=np.int64([span]), axis=np.int64([0]), step=np.int64([step]))


def overrun(model, *inputs):
    """A call is refused. Gives the outputs of a replay, which cannot be."""
    with pytest.raises(ferrule.InputError, match="a Slice overruns its axis"):
        model(*inputs)
    model.set_input(*inputs)
    model.replay()
    assert model.get_output("$overrun")
    return [model.get_output(port["name"]) for port in model.info()["outputs"][:-1]]


@pytest.mark.parametrize(("span", "step"), [(2, 1), (5, 2), (-3, -1)])
def test_it_has_the_elements_of_onnx_or_is_refused(span, step):
    model, count = compiled(moving(span, step), "reference"), len(range(0, span, step))
    for start in range(-8, 9):
        part = X[max(start, -6) : start + span : step]
        if part.size == count:
            np.testing.assert_array_equal(model(X, np.int64([start])), part)
        else:
            with pytest.raises(ferrule.InputError, match="overruns"):
                model(X, np.int64([start]))


NUMBERS = {"two": np.int64([2]), "three": np.array(3, np.int64)}


@pytest.mark.parametrize(
    ("rest", "expected"),
    [
        ("n = Cast<to = 7>(x)  p = Slice(n, s, e)  m = ReduceMin(p)", 4),
        ("p = Slice(x, s, e)  m = ArgMax(p)", 1),
        ("p = Slice(x, s, e)  m = Shape(p)", 2),
    ],
)
def test_no_later_op_hides_an_overrun(rest, expected):
    ports, body = "g (float[6] x, int64[1] s)", f"e = Add(s, two)  {rest}"
    text = f"{ports} => (float[] y, float[] z) {{ {body}  y = Cast<to = 1>(m)  z = Neg(x) }}"
    model = compiled(parse(text, **NUMBERS), "reference")
    for (y, z), wanted in (model(X, np.int64([4])), expected), (overrun(model, X, np.int64([5])), np.nan):
        np.testing.assert_array_equal(y, [wanted])
        np.testing.assert_array_equal(z, -X)
    assert "may overrun" in str(refused(parse(f"{ports} => (int64[] m) {{ {body} }}", **NUMBERS)))


def windows(kind, start):
    text = f"""g ({kind}[6] x, int64[1] s) => ({kind}[] y) {{
        y = Loop(three, "") <body = b (int64 i, bool c) => (bool d, {kind}[2] w) {{
            d = Identity(c)  first = {start}  end = Add(first, two)  w = Slice(x, first, end) }}> }}"""
    return parse(text, **NUMBERS)


def test_an_overrun_is_seen_outside_its_loop(device):
    model = compiled(windows("float", "Add(s, i)"), device)
    np.testing.assert_array_equal(model(X, np.int64([2])), [[2, 3], [3, 4], [4, 5]])
    assert np.isnan(overrun(model, X, np.int64([3]))).all()


def test_a_loaded_model_refuses_an_overrun_in_the_one_branch_that_slices():
    text = """g (float[n] x, int64[1] s) => (float[] y) {
        size = Size(x)  long = Greater(size, three)
        y = If(long) <
            then_branch = a () => (float[] u) { e = Add(s, two)  p = Slice(x, s, e)  u = ReduceSum(p) },
            else_branch = b () => (float[] v) { v = ReduceSum(x) }> }"""
    ferrule.compile(parse(text, **NUMBERS), dynamic_shapes={"n": (1, 6)}, device="reference").save(
        "m.ferrule"
    )
    model = ferrule.load("m.ferrule", device="reference")
    assert (model(X, np.int64([4])), model(X[:3], np.int64([5]))) == (9, 3)
    overrun(model, X, np.int64([5]))


def test_a_counter_that_stays_within_the_axis_may_slice_integers():
    model = compiled(windows("int64", "Mul(two, i)"), "reference")
    np.testing.assert_array_equal(model(np.arange(6), np.int64([0])), np.arange(6).reshape(3, 2))
    for start in "Add(s, i)", "Sub(i, two)":
        assert "may overrun" in str(refused(windows("int64", start)))


def test_bounds_are_followed_through_the_arithmetic_of_an_exporter(device):
    text = """g (float[3, 8] x, int32 i) => (float[] y) {
        wide = Cast<to = 7>(i)  first = Mul(wide, two)  next = Add(wide, one)  last = Mul(two, next)
        s = Unsqueeze(first, zero)  e = Unsqueeze(last, zero)
        starts = Concat<axis = 0>(row, s)  ends = Concat<axis = 0>(all, e)  y = Slice(x, starts, ends) }"""
    numbers = {"one": 1, "two": 2, "zero": [0], "row": [1], "all": [2**63 - 1]}
    model = parse(text, **{name: np.array(number, np.int64) for name, number in numbers.items()})
    x = np.arange(24, dtype=np.float32).reshape(3, 8)
    np.testing.assert_array_equal(compiled(model, device)(x, np.array(2, np.int32)), x[1:, 4:6])


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (moving(2, 1, "Mul(s, span)"), "'starts' must be a constant, but depends on the input 's'"),
        (moving(2, 1, "Identity(span)"), "'starts' must be a constant"),
        (moving(-2, 1), "is not fixed"),
        (moving(7, 1), "is not fixed"),
    ],
)
def test_a_length_that_depends_on_the_data_is_refused(model, message):
    assert message in str(refused(model))
