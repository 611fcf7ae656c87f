"""Formulas' values, against pandas and numpy one symbol or one day at a time."""

import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from alpha158 import ALPHA158
from scipy import stats

from foretest.core.market.facts import Fact
from foretest.core.market.panel import Panel
from foretest.features import layout
from foretest.features.compute import FeatureSet
from foretest.features.functions import FUNCTIONS
from foretest.features.ready import READY

DAYS = pd.bdate_range("2020-01-01", periods=330, name="time", unit="us")
HOUR = 3600.0


def bars_on(days, rng):
    close = np.round(50 * np.exp(rng.normal(0, 0.02, len(days)).cumsum()), 1)
    opens = close * np.exp(rng.normal(0, 0.01, len(days)))
    columns = {
        "open": opens,
        "high": np.maximum(opens, close) + 0.1,
        "low": np.minimum(opens, close) - 0.1,
        "close": close,
        "volume": rng.integers(1, 10**6, len(days)).astype(float),
        "holed": np.where(rng.random(len(days)) < 0.03, np.nan, rng.normal(size=len(days))),
    }
    return pd.DataFrame(columns, days)


def ragged(seed=0, symbols=12):
    """Late listings, early ends, missed days, and changes of membership and of group."""
    rng, bars = np.random.default_rng(seed), {}
    for number in range(symbols):
        days = DAYS[rng.integers(30) : len(DAYS) - rng.integers(30)]
        days = days[rng.random(len(days)) > 0.03]
        rows = np.arange(len(days))
        bars[f"S{number}"] = bars_on(days[:3] if number == 1 else days, rng).assign(
            **{
                Fact.MEMBER: pd.Series((rows // 40 + number) % 5 > 0, days, float),
                Fact.GROUP: pd.Series((number + rows // 200) % 3 if number else np.nan, days),
            }
        )
    return bars


def computed(formulas, bars):
    return FeatureSet.of(formulas, Path()).added_to(Panel.of(bars), list(formulas))


def by_window(series, bars, statistic):
    return series.rolling(bars).apply(statistic, raw=True)


def line(values):
    return np.polyfit(np.arange(len(values)), values, 1)


def returns(frame):
    return np.log(frame.close).diff()


OWN_BARS = {
    "returns": returns,
    "-close + 2 * open / high ** 2": lambda f: -f.close + 2 * f.open / f.high**2,
    "log(holed) + sqrt(abs(holed))": lambda f: np.log(f.holed[f.holed > 0]) + f.holed.abs() ** 0.5,
    "sign(holed) * exp(holed)": lambda f: np.sign(f.holed) * np.exp(f.holed),
    "holed ** 0": lambda f: f.holed * 0 + 1,
    "-1 < holed <= 1": lambda f: (f.holed.abs() < 1) + f.holed * 0,
    "not holed > 0 or close > 50": lambda f: ((f.holed <= 0) | (f.close > 50)) + f.holed * 0,
    "holed > 0 and close != 50": lambda f: ((f.holed > 0) & (f.close != 50)) + f.holed * 0,
    "where(holed > 0, close, -1)": lambda f: f.close.where(f.holed > 0, -1) + f.holed * 0,
    "where(close > 50, 1, nan)": lambda f: f.close.where(f.close > 50) * 0 + 1,
    "greater(holed, 0) - 2 * lesser(holed, 0)": lambda f: f.holed * np.where(f.holed > 0, 1, -2),
    "clip(holed, -1, 0.5)": lambda f: f.holed.clip(-1, 0.5),
    "fill(holed, close)": lambda f: f.holed.fillna(f.close),
    "fill(1 / (close - close), 7)": lambda f: f.close * 0 + 7,
    "lag(holed, 0)": lambda f: f.holed,
    "lag(holed, 5)": lambda f: f.holed.shift(5),
    "lag(close, 9999) + mean(close, 9999)": lambda f: f.close * np.nan,
    "change(holed, 4)": lambda f: f.holed.diff(4),
    "sum(2, 3)": lambda f: (f.close * 0 + 2).rolling(3).sum(),
    "mean(holed, 1) + ts_rank(holed, 1) + median(holed, 1)": lambda f: 2 * f.holed + 1,
    **{
        f"{name}(holed, {bars})": lambda f, name=name, bars=bars: f.holed.rolling(bars).agg(name)
        for name in ("sum", "mean", "min", "max", "median", "std", "var")
        for bars in (2, 7, 22)
    },
    "skew(holed, 9)": lambda f: by_window(f.holed, 9, lambda w: pd.Series(w).skew()),
    "kurt(holed, 9)": lambda f: by_window(f.holed, 9, lambda w: pd.Series(w).kurt()),
    "quantile(holed, 10, 0.8)": lambda f: f.holed.rolling(10).quantile(0.8),
    "quantile(holed, 11, 1)": lambda f: f.holed.rolling(11).max(),
    "ts_rank(holed, 6)": lambda f: f.holed.rolling(6).rank(pct=True),
    "ts_rank(close, 128)": lambda f: f.close.rolling(128).rank(pct=True),
    "ts_rank(close, 129)": lambda f: by_window(f.close, 129, lambda w: stats.rankdata(w)[-1] / 129),
    "ts_zscore(holed, 6)": lambda f: by_window(
        f.holed, 6, lambda w: (w[-1] - w.mean()) / w.std(ddof=1)
    ),
    "ema(close, 10)": lambda f: f.close.expanding(10).apply(
        lambda w: np.average(w[::-1], weights=(9 / 11) ** np.arange(len(w))), raw=True
    ),
    "cov(close, holed, 13)": lambda f: f.close.rolling(13).cov(f.holed),
    "corr(close, holed, 13)": lambda f: f.close.rolling(13).corr(f.holed),
    "slope(holed, 11)": lambda f: by_window(f.holed, 11, lambda w: line(w)[0]),
    "residual(holed, 11)": lambda f: by_window(f.holed, 11, lambda w: w[-1] - line(w) @ [10, 1]),
    "rsquared(holed, 11)": lambda f: by_window(
        f.holed, 11, lambda w: np.corrcoef(w, range(11))[0, 1] ** 2
    ),
    "bars_since_max(close, 23)": lambda f: by_window(f.close, 23, lambda w: w[::-1].argmax()),
    "bars_since_min(holed, 6)": lambda f: by_window(f.holed, 6, lambda w: w[::-1].argmin()),
}
ACROSS = {
    "rank": lambda x: x.rank(pct=True),
    "demean": lambda x: x.obj - x.transform("mean"),
    "zscore": lambda x: (x.obj - x.transform("mean")) / x.transform("std"),
}


@pytest.mark.parametrize("formula", OWN_BARS)
def test_a_formula_counts_a_symbols_own_bars(formula, monkeypatch):
    monkeypatch.setattr(layout, "CHUNK", 100)
    bars = ragged(symbols=3)
    panel = computed({"f": formula}, bars)
    for symbol, frame in bars.items():
        expected = OWN_BARS[formula](frame).reindex(frame.index)
        np.testing.assert_allclose(panel.values(symbol, "f"), expected, rtol=1e-8, atol=1e-10)


@pytest.mark.parametrize("prefix", ["", "group_"])
@pytest.mark.parametrize("name", ACROSS)
@pytest.mark.parametrize("column", ["holed", "close"])
def test_symbols_are_compared_with_the_members_that_have_a_bar(prefix, name, column):
    bars = ragged()
    long = pd.concat(bars, names=["symbol"])
    members = long[long[Fact.MEMBER] > 0]
    expected = ACROSS[name](members.groupby(["time", Fact.GROUP] if prefix else "time")[column])
    found = pd.concat(computed({"f": f"{prefix}{name}({column})"}, bars).bars)["f"]
    assert found.notna().mean() > 0.5
    np.testing.assert_allclose(found, expected.reindex(long.index), atol=1e-10)


def test_what_never_moved_gives_exact_answers_even_after_a_huge_value():
    frame = bars_on(DAYS[:60], np.random.default_rng(0))
    frame["holed"] = [3.3, 1e13, 7.7, *[0.1] * 57]
    zero = ["std(holed, 7)", "slope(holed, 7)", "residual(holed, 7)", "holed - mean(holed, 7)"]
    zero += ["cov(holed, close, 7)", "demean(holed)"]
    missing = ["corr(holed, close, 7)", "rsquared(holed, 7)", "skew(holed, 7)", "kurt(holed, 7)"]
    missing += ["ts_zscore(holed, 7)", "zscore(holed)"]
    found = computed({each: each for each in zero + missing}, dict.fromkeys("ABC", frame)).bars["B"]
    assert (found[zero][9:] == 0).all(axis=None)
    assert found[missing][9:].isna().all(axis=None)


@pytest.mark.parametrize("name", ["std", "skew", "kurt"])
def test_small_values_after_a_huge_one_keep_their_digits(name):
    frame = bars_on(DAYS[:60], np.random.default_rng(0))
    frame["holed"] = (values := frame.open.mask(frame.index == DAYS[3], 1e13)) * 1e-12
    expected = by_window(values, 9, lambda w: pd.Series(w).agg(name))
    found = computed({"f": f"{name}(holed, 9)"}, {"A": frame}).values("A", "f")
    np.testing.assert_allclose(found, expected * (1e-12 if name == "std" else 1), rtol=1e-5)


def random_formulas(rng):
    """Each function twice: on columns, and then on other functions' results."""
    formulas, names = {}, ["close", "volume", "holed", "returns"]
    for level in range(2):
        for name, function in FUNCTIONS.items():
            arguments = list(rng.choice(names, len(function.series)))
            if function.fewest_bars is not None:
                arguments.append(str(function.fewest_bars + rng.integers(12)))
            arguments += ["0.3"] * function.takes_share
            formulas[f"{name}{level}"] = f"{name}({', '.join(arguments)})"
        names = list(formulas)
    return formulas | {f"ready_{name}": name for name in READY}


@pytest.mark.parametrize("seed", range(6))
def test_no_bit_of_the_past_changes_with_the_future(seed):
    rng, bars = np.random.default_rng(seed), ragged(seed)
    if seed % 2:
        for number, frame in enumerate(bars.values()):
            frame[Fact.CLOSES] = [6 * HOUR, 21 * HOUR, 16 * HOUR, np.nan][number % 4]
    formulas, cut = random_formulas(rng), DAYS[rng.integers(20, 320)]
    past = {symbol: frame[:cut] for symbol, frame in bars.items() if frame.index[0] <= cut}
    later = {symbol: frame[frame.index > cut] * 7 for symbol, frame in ragged(99, 14).items()}
    altered = {symbol: pd.concat([past.get(symbol), frame]) for symbol, frame in later.items()}
    expected = computed(formulas, past).bars
    for other in (bars, altered):
        found = computed(formulas, other).bars
        for symbol, frame in expected.items():
            np.testing.assert_array_equal(
                found[symbol][:cut][list(formulas)], frame[list(formulas)]
            )


def test_the_ready_factors_and_alpha158_have_values_once_warm():
    panel = Panel.of({"A": (frame := bars_on(DAYS, np.random.default_rng(0)))})
    found = FeatureSet.of(ALPHA158, Path()).added_to(panel, [*READY, *ALPHA158]).bars["A"]
    assert len(ALPHA158) == 158
    assert found[[*READY, *ALPHA158]][252:].notna().all(axis=None)
    moves = frame.close.diff()
    gain, loss = (each.clip(lower=0).ewm(alpha=1 / 14).mean() for each in (moves, -moves))
    np.testing.assert_allclose(found.rsi_14[27:], (100 - 100 / (1 + gain / loss))[27:])


def two_markets(shut_east=(), shut_west=(), closes=None):
    rng, bars = np.random.default_rng(0), {}
    for market, count, shut in (("east", 2, shut_east), ("west", 4, shut_west)):
        for number in range(count):
            frame = bars[f"{market}{number}"] = bars_on(DAYS.delete(list(shut)), rng)
            if closes:
                frame[Fact.CLOSES] = closes[market]
    return bars


def demeaned(bars, late=()):
    """Of the closes, with those of some markets a bar late."""
    closes = {name: f.close.shift(int(name[:-1] in late)) for name, f in bars.items()}
    table = pd.DataFrame(closes)
    return table.sub(table.mean(axis=1), axis=0)


def assert_sees(bars, formula, rows=slice(None), **expected):
    found = computed({"f": formula}, bars)["f"]
    for market, table in expected.items():
        own, wanted = (each.filter(like=market)[rows] for each in (found, table))
        np.testing.assert_allclose(own, wanted, atol=1e-10)


def test_an_early_market_is_compared_with_a_later_ones_bar_before():
    bars = two_markets([50, 90], [70], {"east": 6 * HOUR, "west": 21 * HOUR})
    assert_sees(bars, "demean(close)", east=demeaned(bars, ["west"]), west=demeaned(bars))
    assert_sees(bars, "demean(lag(close, 0))", east=demeaned(bars, ["west"]))
    late = demeaned(bars, ["east", "west"])
    assert_sees(bars, "demean(lag(close, 1))", east=late, west=late)


def test_a_bar_that_closes_after_the_next_one_of_another_market_is_left_out():
    bars = two_markets(closes={"east": 4 * HOUR, "west": 29 * HOUR})
    found = computed({"f": "rank(close)"}, bars)["f"].filter(like="east")[1:]
    assert set(found[found.index.day_of_week > 0].sum(axis=1)) == {1.5}


def test_a_close_that_is_not_known_is_never_taken_for_the_earlier():
    bars = two_markets(closes={"east": np.nan, "west": 21 * HOUR})
    assert_sees(bars, "demean(close)", east=demeaned(bars, ["west"]), west=demeaned(bars, ["east"]))


def test_other_holidays_show_another_market_from_the_third_on():
    """That is the third day on which the east trades while most symbols are shut."""
    bars = two_markets(range(10, 330, 30), range(25, 330, 40))
    before, after = slice(None, DAYS[104]), slice(DAYS[106], None)
    assert_sees(bars, "demean(close)", before, east=demeaned(bars), west=demeaned(bars))
    late = demeaned(bars, ["east", "west"])
    assert_sees(bars, "demean(close)", after, east=late, west=demeaned(bars, ["east"]))


def test_missed_days_alone_do_not():
    bars = two_markets(range(10, 330, 30))
    assert_sees(bars, "demean(close)", east=demeaned(bars), west=demeaned(bars))


def test_a_long_chain_of_features_holds_only_a_few_at_a_time():
    panel = Panel.of(ragged(symbols=30))
    chain = {f"f{n}": f"(f{n - 1} + f{n - 1}) / 2 + 1" for n in range(1200, 0, -1)}
    features = FeatureSet.of(chain | {"f0": "close"}, Path())
    tracemalloc.start()
    found = features.added_to(panel, ["f1200"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_allclose(found["f1200"], panel["close"] + 1200)
    assert peak < 100 * 8 * panel.size()
