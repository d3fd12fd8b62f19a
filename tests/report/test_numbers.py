import numpy as np
import pytest

from bnnbench.metrics.significance import noise_of
from bnnbench.report.text.numbers import across_seeds, p_value, plus_minus, pooled, with_error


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


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        ((2.94371, 0.0312), "2.94 (0.03)"),
        ((2.94371, 0.0123), "2.944 (0.012)"),
        ((-24182.3, 615.4), "−24,182 (615)"),
        ((2.94371, 0.0123, 0.05), "2.94 (0.01)"),
        ((2.94371, 0.0004, 0.05), "2.9437 (0.0004)"),
        ((412.345, 98.76, 0.05), "412.3 (98.8)"),
        ((-3e70, 2e70), "−3.00e+70 (2.00e+70)"),
        ((2.5, 1e-16), "2.50 (0.00)"),
        ((2.5, float("nan")), "2.50"),
    ],
)
def test_digits_suit_the_error(arguments, text):
    assert with_error(*arguments) == text


def test_p_values():
    assert [p_value(p) for p in (1e-9, 0.0512, 0.512, np.nan)] == ["< 0.001", "0.051", "0.51", "–"]


def test_spreads():
    values = np.array([1.0, 4.0, 7.0])
    assert across_seeds(values) == "4.00 ± 6.00"
    assert noise_of(values).variance == pytest.approx(3)
    assert pooled(values, np.full(3, 4.0)) == "4.00 ± 10.00"
    assert (across_seeds(values[:1]), across_seeds(values[:0])) == ("1.00", "–")
