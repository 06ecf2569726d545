"""`ferrule.loop`. The modules of this package need PyTorch, but importing the package does not."""

from collections.abc import Callable
from typing import Any

from ferrule.storage.tensors import Tensor


def loop(count: int, body: Callable[..., Any], *carried: Tensor) -> Any:
    """Repeats `carried = body(i, *carried)` for `i` in `range(count)`, and returns the last values.

    In plain PyTorch this is that `for`. Under `ferrule.compile` and `torch.export`, `body` is traced once and
    becomes one loop of the compiled graph. So it may use any module or tensor, but must have no side effects.

    Args:
        count: The number of iterations, which may be 0.
        body: Takes the counter, an int64 scalar on the device of the first carried tensor, and the carried
            tensors. It returns their next values, with the same shapes and types.
        carried: One or more tensors. One is returned as it is, and several as a tuple.
    """
    from ferrule.loops.running import run_loop

    results = run_loop(count, body, carried)
    return results[0] if len(results) == 1 else tuple(results)
