"""What a trace would freeze is refused by name and line, and what it would not is left alone."""

import argparse
import copy
import functools
import itertools
import logging
import random
import re
import sys
import threading
import time
from collections import ChainMap, UserDict, UserList
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

import ferrule
from ferrule.from_torch import import_module
from harness.modules import Holder, compiled
from harness.training import assert_trains_alike, compile_step
from harness.translation import check_calls

X = torch.arange(4.0).reshape(1, 4)


def difference(self, x):
    y = x if self.previous is None else x - self.previous
    self.previous = x
    return y


def average(self, x):
    self.box.seen.append(x)
    return torch.stack(self.box.seen).mean(0)


def warm_up(self, x):
    self.calls += 1
    return x if self.calls < 100 else -x


def in_numpy(self, x):
    self.array += 1
    return x * float(self.array[0] > 50)


def in_a_closure():
    count = 0

    def forward(_self, x):
        nonlocal count
        count += 1
        return x * (count // 10)

    return Holder(forward)


STATEFUL = {
    r"self\.previous.*x - self": lambda: Holder(difference, previous=None),
    r"self\.box\.seen.*torch\.stack": lambda: Holder(average, box=SimpleNamespace(seen=[])),
    r"self\.calls.*< 100": lambda: Holder(warm_up, calls=0),
    r"self\.array": lambda: Holder(in_numpy, array=np.zeros(2)),
    r"count of": in_a_closure,
}


@pytest.mark.parametrize("saying", STATEFUL)
def test_state_is_refused_and_left_as_it_was(saying):
    model = STATEFUL[saying]()
    with pytest.raises(ferrule.ModelError, match=f"keeps state.*{saying}"):
        import_module(model, X)
    twin = STATEFUL[saying]()
    twin.load_state_dict(model.state_dict(), strict=True)
    assert_close([model(X), model(X + 1)], [twin(X), twin(X + 1)])


def counts_in(holder):
    holder[0] += 1
    return holder[0] > 50


@pytest.mark.parametrize(
    ("make", "step"),
    [
        (lambda: [0] * 10_001, counts_in),
        (lambda: dict.fromkeys(range(10_001), 0), counts_in),
        (lambda: np.zeros(2**20 + 1, np.int8), counts_in),
        (lambda: ([0], *range(10_000)), lambda held: counts_in(held[0])),
        (lambda: [SimpleNamespace(n=[0]), *range(10_000)], lambda held: counts_in(held[0].n)),
        (lambda: {0}, lambda held: held.add(held.pop() + 1) or 50 in held),
    ],
)
def test_state_is_seen_in_a_container_that_is_not_opened(make, step):
    with pytest.raises(ferrule.ModelError, match=r"self\.held"):
        import_module(Holder(lambda s, x: -x if step(s.held) else x, held=make()), X)


def test_a_large_container_may_be_read_and_appended_to():
    def forward(self, x):
        self.log.append(x)
        return x * self.words["7"].weight

    model = Holder(forward, log=[0] * 10_001)
    model.words = {str(n): SimpleNamespace(weight=n, owner=model) for n in range(10_001)}
    assert_close(compiled(model, X)(X), X * 7)
    assert len(model.log) == 10_001


def test_state_in_a_module_of_the_users(monkeypatch):
    settings = ModuleType("settings")
    vars(settings).update(__file__=__file__, step=0)
    monkeypatch.setitem(globals(), "settings_module", settings)

    def forward(_self, x):
        settings_module.step += 1  # noqa: F821
        return x * (settings_module.step > 50)  # noqa: F821

    with pytest.raises(ferrule.ModelError, match=r"keeps state.*settings\.step"):
        import_module(Holder(forward), X)
    assert settings.step == 0


def test_a_cache_of_transformers_is_refused_and_still_works():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    lm = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=20, **sizes))
    model = Holder(
        lambda s, x: s.lm(x, past_key_values=s.cache).logits, lm=lm, cache=transformers.DynamicCache()
    )
    with torch.no_grad():
        model.eval()(torch.tensor([[5, 9]]))
        twin, token = copy.deepcopy(model), torch.tensor([[7]])
        with pytest.raises(ferrule.ModelError, match=r"keeps state.* self\.cache"):
            import_module(model, token)
        assert_close(model(token), twin(token))


@pytest.mark.parametrize(
    ("function", "saying"),
    [
        (lambda _, x: x * random.random(), r"Python's random at .*random\.random\(\)"),
        (lambda _, x: x if random.random() < 1 - 1e-9 else -x, "Python's random"),
        (lambda _, x: x + torch.from_numpy(np.random.rand(4)).float(), r"numpy\.random at "),  # noqa: NPY002
        (lambda s, x: x * int(s.generator.random() < 2), r"self\.generator"),
        (lambda _, x: x * int(np.random.default_rng().random() < 2), "second call.*default_rng"),
        (lambda _, x: x * int(random.Random().random() < 2), "second call.*Random"),
        (lambda _, x: x + torch.tensor(np.random.default_rng().random(4)).float(), "second call"),
        (lambda _, x: x * (time.perf_counter() % 1), "second call"),
        (lambda s, x: x * next(s.count), "second call"),
    ],
)
def test_values_from_outside_pytorch_are_refused(function, saying):
    with pytest.raises(ferrule.ModelError, match=saying):
        import_module(Holder(function, generator=np.random.default_rng(0), count=itertools.count(2)), X)


def in_an_attribute(self, x):
    self.box.n = getattr(self.box, "n", 0) + 1
    return x * (2 if isinstance(self.box.n, int) and self.box.n > 9 else 1)


def in_an_item(self, x):
    self.box[0] = 1 + self.box[0]
    return x * (2 if self.box[0] > 9 else 1)


def in_a_tuple(self, x):
    self.box = (self.box[0] + 1,)
    return x * (2 if self.box[0] > 9 else 1)


def in_an_iterator(self, x):
    return x * (2 if next(self.box) > 9 else 1)


@pytest.mark.parametrize(
    ("function", "box"),
    [
        *((in_an_attribute, box) for box in (argparse.Namespace(), threading.local(), lambda: None)),
        *((in_an_item, box) for box in (UserDict({0: 0}), UserList([0]), ChainMap({0: 0}), np.zeros(1))),
        (in_a_tuple, (0,)),
        *((in_an_iterator, box) for box in (itertools.count(), (n for n in range(20)), iter(range(20)))),
    ],
)
def test_state_that_matters_late_is_refused(function, box):
    with pytest.raises(ferrule.ModelError, match=r"keeps state.*> 9"):
        import_module(Holder(function, box=box), X)
    assert not hasattr(box, "n")
    assert function is not in_an_item or box[0] == 0


def test_a_counter_that_is_read_through_a_tensor_is_refused():
    def forward(self, x):
        self.counts[0] += 1
        return x * self.view

    counts = np.zeros(1, np.float32)
    with pytest.raises(ferrule.ModelError, match=r"keeps state.*self\.counts"):
        import_module(Holder(forward, counts=counts, view=torch.from_numpy(counts)), X)


def through_data(self, x):
    self.previous.data = self.previous * 0.5 + x
    return self.previous + 0


@pytest.mark.parametrize("keep", [nn.Module.register_buffer, setattr])
def test_assigning_to_data_is_refused(keep):
    model = Holder(through_data, layer=nn.Linear(4, 4))
    keep(model, "previous", torch.ones(1, 4))
    saying = r"self\.previous\.data = .*assigning to `\.data`"
    with pytest.raises(ferrule.ModelError, match=saying):
        import_module(model, X)
    with pytest.raises(ferrule.ModelError, match=saying):
        compile_step(model, F.mse_loss, torch.optim.SGD(model.parameters(), 0.1), (X, X))
    assert_close(model(X), X + 0.5)


def layer_drop(self, x):
    chances = np.random.uniform(0, 1), random.random()  # noqa: NPY002
    return x if self.training and max(chances) < 1e-9 else -x


def test_a_draw_is_refused_only_if_it_is_read():
    model, draw = Holder(layer_drop), random.random
    assert_close(compiled(model.eval(), X)(X), -X)
    with pytest.raises(ferrule.ModelError, match=r"draws random numbers.*chances = "):
        import_module(model.train(), X)
    assert random.random is draw


def accumulates(self, x):
    self.calls = 1 + self.calls
    self.counts[0] += 1
    self.largest = torch.maximum(self.largest, x.max())
    self.number = next(self.numbers)
    return x * 2


def test_a_running_maximum_that_reaches_the_output_is_state():
    def forward(self, x):
        self.largest = torch.maximum(self.largest, x.max())
        return x - self.largest

    check_calls(Holder(forward, largest=torch.zeros(())), (X,), (X - 2,))


def lazy_table(self, x):
    if self.table is None or self.length < x.shape[1]:
        self.table, self.length = torch.arange(x.shape[1]).cos(), x.shape[1]
    return x * self.table


def only_records(self, x):
    self.calls += 1
    self.last = y = x * 2
    self.log.append(y.sum())
    return y


@functools.cache
def ramp(length):
    return torch.arange(length)


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize(
    "make",
    [
        lambda: Holder(lazy_table, table=None, length=0),
        lambda: Holder(only_records, calls=0, log=[]),
        lambda: Holder(lambda _, x: x + torch.tensor(np.random.default_rng(0).random(4)).float()),
        lambda: Holder(
            accumulates, calls=0, counts=np.zeros(1), largest=torch.zeros(()), numbers=itertools.count()
        ),
        lambda: Holder(lambda _, x: -x, idle=[iter("ab"), logging.getLogger(), threading.Lock(), sys.stdout]),
        lambda: Holder(lambda s, x: x @ s.layer.weight.data, layer=nn.Linear(4, 4)),
        lambda: nn.utils.weight_norm(nn.Linear(4, 4)),
        lambda: Holder(lambda s, x: s.rnn(x)[0], rnn=nn.LSTM(4, 4)),
    ],
)
@torch.no_grad()
def test_what_no_later_call_could_notice_compiles(make):
    model = make()
    ours = compiled(model, X)
    for x in X, X - 3:
        assert_close(ours(x), model(x))


def test_a_table_in_a_functools_cache_compiles():
    assert_close(compiled(Holder(lambda _, x: x + ramp(4)), X)(X), 2 * X)
    assert type(ramp(4)) is torch.Tensor


def test_a_parameter_that_is_kept_elsewhere_follows_its_weight():
    def make():
        layer = nn.Linear(4, 4)
        kept = [layer.weight, layer.weight.detach().t()[1:, 2], layer.bias.data]
        return Holder(lambda s, x: x @ s.kept[0] * s.kept[1].sum() + s.kept[2], layer=layer, kept=kept)

    ours, other = compiled(make(), X), make()
    ours.set_weights(other.state_dict())
    assert_close(ours(X), other(X))


def sharing_memory():
    model = nn.Sequential(nn.Linear(4, 4, bias=False), nn.Linear(4, 4, bias=False))
    model[1].weight.data = model[0].weight.data
    return model


def test_parameters_that_share_memory_change_together():
    model, new = sharing_memory(), {"0.weight": torch.randn(4, 4)}
    ours = compiled(model, X)
    ours.set_weights(new)
    model.load_state_dict(new, strict=False)
    assert_close(ours(X), model(X))


def test_parameters_that_share_memory_are_not_trained():
    model = sharing_memory()
    with pytest.raises(ferrule.ModelError, match=r"'0\.weight' and '1\.weight'.* share memory"):
        compile_step(model, F.mse_loss, torch.optim.SGD(model.parameters(), 0.1), (X, X))


def test_a_kept_view_with_a_gradient_is_not_trained():
    layer = nn.Linear(4, 4)
    model = Holder(lambda s, x: s.layer(x) @ s.kept[0], layer=layer, kept=[layer.weight.t()])
    with pytest.raises(ferrule.ModelError, match="outside forward"):
        compile_step(model, F.mse_loss, torch.optim.SGD(model.parameters(), 0.1), (X, X))


def test_a_buffer_that_is_assigned_is_trained():
    def forward(self, x):
        y = self.layer(x)
        self.mean = 0.5 * self.mean + 0.5 * y.detach().mean(0)
        return y - self.mean

    model = Holder(forward, layer=nn.Linear(4, 4))
    model.register_buffer("mean", torch.zeros(4))
    assert_trains_alike(model, F.mse_loss, torch.optim.SGD(model.parameters(), 0.01), (X, X), steps=3)


def branch(_self, x):
    return x if x.sum() > 0 else -x


@pytest.mark.parametrize(
    ("function", "line", "cause"),
    [
        (branch, "if x.sum() > 0", "depends on a tensor's values"),
        (lambda _, x: x @ x, "x @ x", "RuntimeError"),
    ],
)
def test_a_message_names_the_line_and_the_cause(function, line, cause, capfd):
    model = Holder(function)
    with pytest.raises(ferrule.ModelError) as caught:
        import_module(model.eval(), X)
    message = str(caught.value)
    assert re.search(rf"test_python_state\.py:\d+, `.*{re.escape(line)}", message)
    assert cause in message
    assert not re.search(r"eval\(\)|training", message)
    assert len(message.splitlines()) <= 4
    assert capfd.readouterr().err == ""
