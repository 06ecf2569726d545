"""Expects a call of the C API to fail."""

import contextlib

import pytest

from ferrule.execution.runtime import StatusError


@contextlib.contextmanager
def fails_with(code, saying=r"\w"):
    with pytest.raises(StatusError, match=saying) as failure:
        yield
    assert failure.value.code == code, failure.value
