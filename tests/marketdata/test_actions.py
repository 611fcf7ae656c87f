"""One holding's true value, as each vendor would write its prices, splits and dividends."""

import numpy as np
import pandas as pd
import pytest
from exports import assert_bars, load, only, pasted, said
from synthetic import random_walk

from foretest.core.errors import DataError
from foretest.core.market.facts import Fact
from foretest.marketdata.settings import DataSettings

PRICES = ["open", "high", "low", "close"]
TRUE = random_walk(120, seed=3)
ROWS = np.arange(120)


def on(values, elsewhere=0.0):
    return np.array([values.get(row, elsewhere) for row in ROWS])


def later(steps):
    return np.array([steps[row + 1 :].prod() for row in ROWS])


def quoted(shares=1.0, paid=1.0):
    bars = TRUE.copy()
    bars[PRICES] = bars[PRICES].mul(shares * paid, axis=0)
    return bars.assign(volume=bars["volume"] / shares)


def factor(market):
    return market.panel.fact(market.panel.symbols[0], Fact.FACTOR)


def day(row):
    return str(TRUE.index[row].date())


SPLIT, YIELD = on({40: 1.25, 90: 4}, 1.0), on({20: 0.01, 70: 0.02})
SHARES, PAID = later(SPLIT), later(1 + YIELD)
RAW = quoted(SHARES, PAID)
CASH = YIELD * RAW["close"].to_numpy()
RETURN = TRUE["close"].pct_change()
VENDORS = {
    "zipline": {"dividend": CASH, "split": SPLIT},
    "tiingo": {
        "adjClose": TRUE["close"],
        "adjVolume": TRUE["volume"],
        "divCash": CASH,
        "splitFactor": SPLIT,
    },
    "alpha vantage": {"7. dividend amount": CASH, "8. split coefficient": SPLIT},
    "quandl": {"Ex-Dividend": CASH, "Split Ratio": SPLIT},
    "crsp": {"DIVAMT": np.where(CASH, CASH, np.nan), "FACPR": SPLIT - 1},
    "crsp factors": {"DIVAMT": CASH, "CFACPR": 2 * SHARES, "CFACSHR": 2 * SHARES},
    "crsp returns": {"RET": RETURN.fillna(-66), "CFACPR": SHARES},
    "new crsp": {"DlyOrdDivAmt": CASH / 4, "DlyNonOrdDivAmt": CASH * 0.75, "DlyFacPrc": SPLIT},
    "new crsp returns": {"DlyRet": RETURN},
    "compustat": {"ajexdi": SHARES, "trfd": 1.7 / PAID, "divd": CASH},
    "old shares for new": {"dividend": CASH, "split": 1 / SPLIT},
    "a day early": {"dividend": CASH, "split": np.roll(SPLIT, -1)},
    "running ratio": {"dividend": CASH, "split_factor": SHARES},
    "rising factor": {"adj_factor": 9 / (SHARES * PAID)},
    "falling factor": {"adjustment_factor": SHARES * PAID},
    "adjusted close": {"adj_close": TRUE["close"]},
}


@pytest.mark.parametrize("vendor", VENDORS)
def test_a_vendors_columns_give_the_true_prices_and_shares(vendor):
    market = load(RAW.assign(**VENDORS[vendor])[::-1])
    np.testing.assert_allclose(only(market)[list(TRUE)], TRUE, rtol=1e-9)
    np.testing.assert_allclose(factor(market), SHARES * PAID, rtol=1e-9)
    extras = only(market).drop(columns=[*TRUE, "ret", "dlyret"], errors="ignore")
    assert set(extras.iloc[10].dropna()) <= {0, 1}, "a quiet day foretells nothing"


def test_saved_bars_keep_their_factor_and_are_not_adjusted_again():
    market = load(RAW.assign(**VENDORS["zipline"]))
    saved = market.panel.bars_with_facts()["data"]
    for adjust in (True, False):
        again = load(saved, adjust=adjust).panel.bars_with_facts()["data"]
        pd.testing.assert_frame_equal(again, saved, check_exact=True)


def test_actions_reach_across_files():
    table = RAW.assign(**VENDORS["zipline"])
    assert_bars(only(load({"X": [table[:40], table[40:70], table[70:]]})), TRUE)


def test_an_action_outlives_its_row():
    table = RAW.assign(**VENDORS["zipline"])
    table.iloc[40, :4] = np.nan
    assert_bars(only(load(table)), TRUE.drop(TRUE.index[40]))


def test_crsp_gives_a_row_to_each_distribution_and_a_spin_off_twice():
    spun = on({50: 0.3})
    bars = quoted(later(1 + spun), PAID)
    table = bars.assign(DIVAMT=(YIELD * 0.25 + spun) * bars["close"], FACPR=spun)
    others = table[YIELD > 0].assign(DIVAMT=lambda rows: 3 * rows["DIVAMT"])
    assert_bars(only(load(pd.concat([table, others]))), TRUE[PRICES])


@pytest.mark.parametrize("end", [None, day(30)])
def test_splits_that_prices_hold_go_into_the_factor_alone(end):
    market = load(TRUE.assign(split=SPLIT), end=end)
    count = len(only(market))
    assert_bars(only(market), TRUE[:count])
    np.testing.assert_allclose(factor(market), SHARES[:count])


def test_volume_follows_a_split_after_the_end():
    table = RAW.assign(adj_close=TRUE["close"])
    assert_bars(only(load(table, end=day(30))), TRUE[:31])


def test_volume_that_is_adjusted_already_stays():
    market = load(RAW.assign(adj_close=TRUE["close"], volume=TRUE["volume"]))
    assert_bars(only(market), TRUE)
    assert "volume seems to be adjusted" in said(market)


def test_an_unadjusted_close_becomes_the_factor():
    market = load(TRUE.assign(closeunadj=RAW["close"]))
    assert list(only(market)) == list(TRUE)
    np.testing.assert_allclose(factor(market), SHARES * PAID)


def test_dividends_that_prices_hold_are_not_added_again():
    market = load(TRUE.assign(dividend=on(dict.fromkeys((20, 50, 80), 0.05)) * TRUE["close"]))
    assert_bars(only(market), TRUE)
    assert "none was added again" in said(market)


def test_a_yearly_rate_on_every_row_is_not_paid_out():
    assert_bars(only(load(TRUE.assign(Dividend=3.0))), TRUE)


def test_without_adjustment_a_stated_split_is_noted_and_the_users_entry_counts_once():
    table = quoted(later(split := on({40: 1.25}, 1.0))).assign(split=split)
    market = load(table, adjust=False)
    assert_bars(only(market), table)
    assert "states 1 split" in said(market)
    for adjust in (True, False):
        market = load(table, adjust=adjust, splits={"data": {day(40): "5:4"}})
        assert_bars(only(market), TRUE)
        np.testing.assert_allclose(factor(market), later(split))


def test_a_file_that_states_no_split_is_believed():
    crash = quoted(later(on({40: 2}, 1.0)))
    assert_bars(only(load(crash.assign(split_ratio=1.0))), crash)


def test_one_refusal_lists_all_suspects_and_keeps_the_users_entries():
    crash = quoted(paid=later(on({60: 2}, 1.0)))
    crash.iloc[60, 4] *= 100
    files = {
        "ON": quoted(later(on({30: 2, 50: 1.5, 80: 3}, 1.0))),
        "0700": quoted(later(on({60: 0.1}, 1.0))),
        "^NEWS": crash,
    }
    with pytest.raises(DataError, match=r"(?s)For: the gap.*Against: .*as on news") as refusal:
        load(files, splits={"ON": {day(50): "3:2"}})
    bars = load(files, **pasted(refusal)).bars
    for symbol, expected in {"ON": TRUE, "0700": TRUE, "^NEWS": crash}.items():
        assert_bars(bars[symbol], expected)


@pytest.mark.parametrize("columns", [["close"], list(TRUE)])
@pytest.mark.parametrize("length", [1, 3])
def test_a_bad_price_that_reverts_is_no_split(columns, length):
    table = quoted(paid=on(dict.fromkeys(range(50, 50 + length), 0.5), 1.0))[columns]
    market = load(table)
    assert_bars(only(market), table)
    assert f"on {day(50)} is no split" in said(market)


def yahoo(true, listed, gains=0.0, adjusted_for=None):
    """Each argument is a share of the last close."""
    bars = quoted(paid=later(1 / (1 - true)))
    last = bars["close"].shift().fillna(0)
    counted = listed + gains if adjusted_for is None else adjusted_for
    actions = {"Dividends": listed * last, "Stock Splits": 0.0, "Capital Gains": gains * last}
    return bars.assign(**actions, **{"Adj Close": bars["close"] * later(1 - counted)})


def auto_adjusted(table):
    table = table.copy()
    table[PRICES] = table[PRICES].mul(table.pop("Adj Close") / table["close"], axis=0)
    return table


FORMS = pytest.mark.parametrize("form", [pd.DataFrame.copy, auto_adjusted])
PAYS = on(dict.fromkeys((15, 45, 75, 105), 0.03))


@FORMS
@pytest.mark.parametrize("gains", [0.0, PAYS * 0.4, PAYS * 0.9])
def test_a_sound_history_of_yahoos_is_left_alone(form, gains):
    market = load(form(yahoo(PAYS, PAYS - gains, gains)))
    assert_bars(only(market), TRUE)
    np.testing.assert_allclose(factor(market), later(1 / (1 - PAYS)))
    assert market.notes == ()


@FORMS
def test_capital_gains_that_yahoo_counts_twice(form):
    market = load(form(yahoo(PAYS, PAYS, PAYS * 0.9)))
    assert_bars(only(market), TRUE)
    assert "counted once" in said(market)


def test_a_dividend_that_yahoo_did_not_adjust_for():
    market = load(yahoo(PAYS, PAYS, adjusted_for=PAYS * (ROWS != 45)))
    assert_bars(only(market), TRUE)
    assert day(45) in said(market)


SELDOM = on(dict.fromkeys((5, 55, 110), 0.04))
WRONG = {
    "too large": (PAYS / 10, PAYS / 10 * on({45: 100}, 1.0)),
    "too small": (PAYS, PAYS / 100),
    "one too small": (PAYS, PAYS / on({45: 100}, 1.0)),
    "repeated": (SELDOM, SELDOM + on({54: 0.04})),
}


@FORMS
@pytest.mark.parametrize("fault", WRONG)
def test_a_wrong_dividend_is_refused_with_a_block_that_works(form, fault):
    table = yahoo(*WRONG[fault])
    with pytest.raises(DataError, match="dividend") as refusal:
        load(form(table))
    np.testing.assert_allclose(
        only(load(form(table), **pasted(refusal)))[PRICES], TRUE[PRICES], 1e-5
    )
    assert load(form(table), adjust=False).bars


def test_a_negative_adjusted_close_is_rebuilt():
    table = yahoo(PAYS, PAYS * on({45: 100}, 1.0))
    with pytest.raises(DataError, match=day(45)) as refusal:
        load(table)
    market = load(table, **pasted(refusal))
    np.testing.assert_allclose(only(market)[PRICES], TRUE[PRICES], rtol=1e-5)
    assert "rebuilt" in said(market)


def test_a_rename_is_refused_with_a_block_that_joins_it():
    files = {"A": TRUE[:40], "B": TRUE[40:81], "C": TRUE[80:], "FAR": TRUE[40:] * 3}
    with pytest.raises(DataError, match="renamed") as refusal:
        load(files)
    assert pasted(refusal) == {"renamed": {"A": "B", "B": "C"}}
    assert list(load(files, **pasted(refusal)).bars) == ["C", "FAR"]
    assert_bars(only(load(files, symbols="C", **pasted(refusal))), TRUE)
    apart = load(files, renamed={})
    assert list(apart.bars) == list(files)
    assert "A: It may have become B" in said(apart)


def test_a_renamed_tickers_adjustments_carry_back():
    bars = quoted(later(on({20: 2}, 1.0)), later(1 + on({90: 0.05})))
    files = {
        "OLD": bars[:60].assign(adj_close=bars["close"]),
        "NEW": bars[60:].assign(adj_close=TRUE["close"]),
    }
    assert_bars(only(load(files, renamed={"OLD": "NEW"}, splits={"OLD": {day(20): 2}})), TRUE)
    with pytest.raises(DataError, match="old name first"):
        load(files, renamed={"NEW": "OLD"})
    with pytest.raises(ValueError, match="renamed to itself"):
        DataSettings(files=files, renamed={"OLD": "NEW", "NEW": "OLD"})


@pytest.mark.parametrize(
    ("spelled", "otherwise"), [("5:4", ""), ("5/4", "1"), ("5-for-4", "-"), ("1.25 / 1.00", "0")]
)
def test_a_split_may_be_spelled_as_a_ratio(read, spelled, otherwise):
    bars = quoted(later(on({40: 1.25}, 1.0))).assign(Split=on({40: spelled}, otherwise))
    assert_bars(only(read(bars.to_csv())), TRUE[PRICES])


@pytest.mark.parametrize(
    ("columns", "settings", "is_advised"),
    [
        ({}, {}, True),
        ({"split": 1.0}, {}, False),
        ({}, {"splits": {"data": {day(40): 1}}}, False),
        ({}, {"accept_jumps": True}, False),
    ],
)
def test_a_split_is_not_advised_for_a_jump_that_is_said_to_be_real(columns, settings, is_advised):
    notes = said(load(quoted(later(on({40: 1.42}, 1.0))).assign(**columns), **settings))
    assert f"on {day(40)}." in notes
    assert ("data.splits" in notes) == is_advised


def test_a_split_is_advised_for_the_jump_that_is_not_undone():
    notes = said(load(quoted(later(on({40: 1.42}, 1.0)) * on({80: 3}, 1.0))))
    assert f"3 large jumps. If the one on {day(40)} is a split" in notes
