import pytest
import torch

from harness import gpu

torch.set_num_threads(1)  # the tests run side by side


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not gpu.is_present():
        pytest.skip("there is no GPU")


@pytest.fixture(params=["sim", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Each device that executes generated kernels."""
    return request.param


@pytest.fixture(autouse=True)
def _own_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FERRULE_CACHE_DIR", str(tmp_path / "cache"))
