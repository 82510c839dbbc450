import math
from decimal import Decimal

import pytest

from leasewright import App, Busy, Flow, InvalidInput, OutOfCredit
from leasewright.model.money import check_amount, check_budgets, exact

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        (0.1 * 3, "0.3"),
        (100, "100"),
        (Decimal("1E+3"), "1000"),
        (" 2.50 ", "2.5"),
        (10 / 3, "3.333333"),
        (1e-9, "0.000001"),
        (0, "0"),
        ("999999999999.999999", "999999999999.999999"),
    ],
)
def test_an_amount_is_exact(given, kept):
    assert str(exact(check_amount("It", given))) == kept


@pytest.mark.parametrize(
    "given",
    [-1, math.inf, math.nan, Decimal("sNaN"), True, None, "1,200", "1e3", "ten", 10**13, []],
)
def test_what_is_no_amount_is_refused(given):
    with pytest.raises(InvalidInput, match="It must be a number from 0"):
        check_amount("It", given)


def test_a_budget_has_several_spellings():
    for given in (["Video = 8/Day", "2.5/12h"], {"VIDEO": "8/d", None: "2.5/720m"}):
        assert check_budgets(given, periodic=True) == [
            ("video", 8_000_000, 86_400),
            (None, 2_500_000, 43_200),
        ]


@pytest.mark.parametrize(
    ("given", "periodic", "said"),
    [
        (200, True, "needs a period, as in 200/day"),
        ("200/day", False, "has no period"),
        ("200/fortnight", True, "period must be a time"),
        (["5", "credits=6"], False, "credits is given twice"),
        ("=5", False, "not a valid unit"),
        ("video=", False, "must be a number"),
    ],
)
def test_a_budget_that_cannot_be_read_says_why(given, periodic, said):
    with pytest.raises(InvalidInput, match=said):
        check_budgets(given, periodic=periodic)


def test_a_bad_cost_is_refused_where_the_task_is_declared():
    class Buy(Flow):
        def submit(self): ...

    for cost in (-1, math.inf, "dear"):
        with pytest.raises(InvalidInput, match="cost must be a number"):
            App().task(cost=cost)(Buy)
    with pytest.raises(InvalidInput, match="cost is for flows"):
        App().task(name="plain", cost=1)(lambda: None)


def test_a_refusal_takes_a_time_or_the_sites_words():
    assert [Busy(each).seconds for each in (None, 3, "30", "slow down")] == [None, 3, 30, None]
    assert str(OutOfCredit("top up")) == "the account is out of credit: top up"
    with pytest.raises(InvalidInput, match="from 0 up"):
        Busy(math.nan)
