import pytest

from simdlearn._core.threads import serial_blas


@pytest.fixture(autouse=True)
def quick_oracle():
    """The oracle's many small products are several times slower on BLAS's threads."""
    with serial_blas:
        yield
