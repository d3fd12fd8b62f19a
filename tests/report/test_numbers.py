import numpy as np
import pytest

from bnnbench.report.table import plus_minus, pooled_two_sd, standard_error, two_sd


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ((6.714, 0.421), "6.71 ± 0.42"),
        ((0.00123, 0.0004), "0.0012 ± 0.0004"),
        ((-24182.3, 2615.4), "−24,182 ± 2,615"),
        ((-0.001, None, 2), "0.00"),
        ((3e-9, None), "3.00e−09"),
        ((float("nan"), None), "–"),
    ],
)
def test_digits_suit_the_size(arguments, text):
    assert plus_minus(*arguments) == text


def test_spreads():
    values = np.array([1.0, 4.0, 7.0])
    assert (two_sd(values), standard_error(values)) == pytest.approx((6, 3**0.5))
    assert pooled_two_sd(values, np.full(3, 4.0)) == pytest.approx(10)
    assert two_sd(values[:1]) is None
