import numpy as np
import pandas as pd
import pytest
from exports import DAYS, PLAIN, assert_bars, load, only, said, written
from synthetic import random_walk

from foretest.core.errors import DataError

TWO = {"BTC-USD": DAYS, "BRK.B": DAYS[2:] * 2}
BY_TICKER = pd.concat(TWO, axis=1, names=["Ticker", "Price"]).rename(columns=str.title, level=1)
LONG = pd.concat(TWO, names=["symbol"]).reset_index()


def flat(template):
    return BY_TICKER.set_axis([template.format(*pair) for pair in BY_TICKER], axis=1).to_csv()


MANY = {
    "by ticker": BY_TICKER.to_csv(),
    "by field": BY_TICKER.swaplevel(axis=1).sort_index(axis=1).to_csv(),
    "parquet": BY_TICKER.swaplevel(axis=1).to_parquet(),
    "merged cells": ",BTC-USD,,,,,BRK.B,,,,\n" + BY_TICKER.droplevel(0, axis=1).to_csv(),
    "X.Close": flat("{}.{}"),
    "X Close": flat("{} {}"),
    "Close_X": flat("{1}_{0}"),
    "tuples": flat("('{1}', '{0}')"),
    "side by side": "BTC-USD,,,,,,BRK.B,,,,,\n"
    + pd.concat([bars.reset_index() for bars in TWO.values()], axis=1).to_csv(index=False),
    "side by side, shorter first": "BRK.B,,,,,,BTC-USD,,,,,\n"
    + pd.concat([bars.reset_index() for bars in reversed(TWO.values())], axis=1).to_csv(
        index=False
    ),
    "long": LONG.to_csv(index=False),
    "long, by date": LONG.sort_values("time").to_csv(index=False),
    "long, by name": LONG.rename(columns={"symbol": "Name"}).to_csv(index=False),
    "long, no header": LONG.to_csv(index=False, header=False),
}


@pytest.mark.parametrize("layout", MANY)
def test_many_symbols_in_a_file(read, layout):
    market = read(MANY[layout])
    assert set(market.bars) == set(TWO)
    for symbol, expected in TWO.items():
        assert_bars(market.bars[symbol], expected)
    assert "Dropped" not in said(market)


@pytest.mark.parametrize("tickers", [("AAPL", "^GSPC"), ("C", "KO"), ("7203", "005930")])
def test_a_column_of_closes_for_each_ticker(read, tickers):
    closes = pd.DataFrame(dict(zip(tickers, (DAYS["close"], DAYS["close"] * 2), strict=True)))
    market = read(closes.to_csv())
    assert {symbol: bars["close"].iloc[0] for symbol, bars in market.bars.items()} == dict(
        closes.iloc[0]
    )


def test_tickers_that_read_like_column_names(read):
    tickers = ["C", "H", "L", "O", "V", "T", "LOW", "SYM", *(f"X{number}" for number in range(30))]
    closes = pd.DataFrame({name: DAYS["close"] + 10 * at + 0.1 for at, name in enumerate(tickers)})
    assert list(read(closes.to_csv()).bars) == tickers


def test_tickers_stay_as_written(read):
    tickers = ["005930", "NA", "NULL", "1E3"]
    table = pd.concat(dict.fromkeys(tickers, DAYS), names=["ticker"])
    assert list(read(table.to_csv()).bars) == tickers


def test_a_name_picks_its_symbol_from_a_file(save):
    path = save(MANY["long"])
    assert_bars(only(load({"BRK.B": path})), TWO["BRK.B"])
    assert_bars(only(load(path, symbols=["BRK.B"])), TWO["BRK.B"])
    with pytest.raises(DataError, match=r'Did you mean "BRK\.B"'):
        load({"BRK-B": path})


def test_a_row_without_its_symbol_is_refused(read):
    with pytest.raises(DataError, match="line 8 has no symbol"):
        read(MANY["long"].replace("BRK.B", "", 1))


def test_a_ticker_without_prices_is_left_out_with_a_note(read):
    market = read(DAYS[["close"]].set_axis(["AAPL"], axis=1).assign(GONE="null").to_csv())
    assert list(market.bars) == ["AAPL"]
    assert "GONE: Left out" in said(market)


def test_a_remark_that_changes_is_no_symbol(read):
    assert_bars(only(read(DAYS.assign(market=["bull", "bear"] * 3).to_csv())))


@pytest.mark.parametrize(
    ("head", "row"),
    [
        ("Date,Gold,Silver", "{o},{c}"),
        ("DATE,BID,ASK", "{o},{c}"),
        ("Date,Open,High,Low", "{o},{h},{l}"),
        ("Date,Prev Close,Volume", "{c},{v}"),
        ("Date,Dividends", "{c}"),
        ("DATE,OPEN,HIGH,LOW,FIX", "{o},{h},{l},{c}"),
        ("Date,Close,Close", "{o},{c}"),
        ("DATE,AVAUS,YLIN,ALIN,PAATOS", "{o},{h},{l},{c}"),
        ("", "{o},{c}"),
    ],
)
def test_an_unclear_price_column_is_refused_until_it_is_named(read, head, row):
    content = written(head, "{t}," + row)
    with pytest.raises(DataError, match=r"data\.columns"):
        read(content)
    first = DAYS["close" if row.startswith("{c}") else "open"]
    assert only(read(content, columns={"close": 2}))["close"].tolist() == first.tolist()


def test_listing_the_columns_makes_them_symbols(read):
    content = written("Date,Gold,Silver", "{t},{o},{c}")
    assert list(read(content, symbols=["Gold", "Silver"]).bars) == ["Gold", "Silver"]


def test_a_named_column_holds_for_each_symbol_of_a_wide_file(read):
    market = read(
        BY_TICKER.rename(columns={"Close": "Fix"}).to_csv().replace("Open", "Price"),
        columns={"close": "Fix"},
    )
    assert market.bars["BRK.B"]["close"].equals(TWO["BRK.B"]["close"])


def test_the_adjusted_close_does_not_replace_a_chosen_close():
    bars = only(
        load(DAYS.assign(fix=DAYS["low"], adj_close=DAYS["close"]), columns={"close": "fix"})
    )
    assert bars["close"].equals(DAYS["low"])


def test_a_misspelt_column_gets_a_suggestion(read):
    with pytest.raises(DataError, match=r'no column "Clse"\. Did you mean "Close"'):
        read(PLAIN, columns={"close": "Clse"})


def test_without_a_header_the_close_is_not_taken_for_the_open(read):
    bars = random_walk(60)
    assert_bars(only(read(bars.to_csv(header=False))), bars)
    with pytest.raises(DataError, match="has no header"):
        read(bars[["close", "open", "high", "low"]].to_csv(header=False))


def test_an_adjusted_close_is_not_mixed_with_an_unadjusted_range(read):
    bars = only(
        read(DAYS.assign(close=DAYS["close"] * 0.99).to_csv().replace("close", "Adj Close"))
    )
    assert (bars["open"] == bars["close"]).all()


def test_extra_columns_keep_their_gaps(read):
    survey = [np.nan, 1.5, np.nan, np.nan, -2.5, np.nan]
    table = DAYS.assign(**{"Survey %": survey, "month": 3, "remark": "quiet", "unused": np.nan})
    bars = only(read(table.to_csv()))
    assert list(bars)[5:] == ["survey_pct", "month"]
    np.testing.assert_array_equal(bars["survey_pct"], survey)


def test_a_spoilt_extra_column_is_left_out_with_a_note(read):
    market = read(DAYS.assign(rsi=[50, 51, 52, 53, 54, "high"]).to_csv())
    assert "rsi" not in only(market)
    assert 'line 7: "high" in rsi' in said(market)
