"""Keeps PyTorch's own reports from the user."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator


@contextlib.contextmanager
def quietly() -> Iterator[io.StringIO]:
    """Holds back the graphs and the advice that PyTorch prints when it fails."""
    names = [name for name in list(logging.root.manager.loggerDict) if name.partition(".")[0] == "torch"]
    handlers = [handler for name in names for handler in logging.getLogger(name).handlers]

    def hold_back(_record: logging.LogRecord) -> bool:
        return False

    with warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()) as printed:
        warnings.filterwarnings("ignore", ".*LeafSpec", FutureWarning)  # PyTorch's use of its own API
        warnings.filterwarnings("ignore", ".*assigned during export")  # The rehearsal judges that.
        for handler in handlers:
            handler.addFilter(hold_back)
        try:
            yield printed
        finally:
            for handler in handlers:
                handler.removeFilter(hold_back)
