import math

import pytest

from surrpolicy.report import numbers
from surrpolicy.report.numbers import Precision


@pytest.mark.parametrize(
    ("scale", "value", "text"),
    [
        (183.0, 1065.4, "1,065"),
        (0.0771, -0.13849, "-0.138"),
        (183.0, -0.2, "0"),
        (3e-12, 4.567e-12, "4.57e-12"),
        (1.0, math.nan, "n/a"),
    ],
)
def test_decimals_follow_the_standard_error(scale, value, text):
    assert Precision.of([scale, math.nan, 0.0], 2)(value) == text


@pytest.mark.parametrize(
    ("value", "text"),
    [(1980.0, "1980"), (12000.0, "12,000"), (0.25, "0.25"), (2611.37, "2,611"), (1e-10, "1e-10")],
)
def test_a_lone_number_is_written_as_one_would_type_it(value, text):
    assert numbers.number(value) == text


def test_a_column_keeps_close_values_apart():
    assert numbers.column([1980.25, 1980.5, 1980.75]) == ["1,980.250", "1,980.500", "1,980.750"]
    assert numbers.column(["a", True, 3]) == ["a", "True", "3"]


def test_rounding_never_claims_certainty():
    shares = [0, 1e-5, 0.5, 1 - 1e-5, 1, math.nan]
    assert list(map(numbers.percent, shares)) == [
        "0.0%",
        "<0.1%",
        "50.0%",
        ">99.9%",
        "100.0%",
        "n/a",
    ]
    assert numbers.pvalue(1e-9) == "<0.001"
