import contextlib
import gc

import pytest
import torch

from ferrule.compiler.build import Build
from harness import gpu

torch.set_num_threads(1)  # the tests run side by side


def pytest_collection_finish():
    """The collector would go through PyTorch's million objects again and again, for a tenth of the time."""
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_itemcollected(item):
    if item.get_closest_marker("torch_cuda"):
        item.add_marker("gpu")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not gpu.is_present():
        pytest.skip("there is no GPU")
    if item.get_closest_marker("torch_cuda") and not torch.cuda.is_available():
        pytest.skip("PyTorch cannot use CUDA")
    if item.get_closest_marker("alone") and hasattr(item.config, "workerinput"):
        pytest.skip("other tests run beside it; use `pytest -m alone` without -n")


@pytest.fixture(params=["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Each device that executes generated kernels."""
    return request.param


@pytest.fixture
def place(device):
    """Where PyTorch's tensors are."""
    torch.compiler.reset()
    torch.manual_seed(0)
    return "cuda" if device == "cuda" and torch.cuda.is_available() else "cpu"


@pytest.fixture
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def seeded_inference():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


@pytest.fixture
def compiled_ranges(monkeypatch):
    """The ranges of the dimensions of each network that has been compiled."""
    torch.compiler.reset()
    ranges, compile_imported = [], Build.compile_imported

    def noting(build, source, *rest):
        ranges.append([(each.least, each.most) for each in source.network.dimensions.values()])
        return compile_imported(build, source, *rest)

    monkeypatch.setattr(Build, "compile_imported", noting)
    return ranges


@pytest.fixture
def own():
    """Closes a model or an instance when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda handle: stack.enter_context(contextlib.closing(handle))


@pytest.fixture(autouse=True)
def _own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FERRULE_CACHE_DIR", str(tmp_path / "cache"))
