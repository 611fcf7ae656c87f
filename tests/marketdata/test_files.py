import bz2
import gzip
import io
import lzma
import zipfile
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from exports import DAYS, MINUTES, PLAIN, assert_bars, load, only, said
from pyarrow import csv
from synthetic import ar1_returns, bars_from_returns

import foretest
from foretest.core.errors import ConfigError, DataError
from foretest.marketdata.load import load_market
from foretest.marketdata.settings import DataSettings
from foretest.tables import files, limits

HEAD, *ROWS = PLAIN.splitlines()


def lines(*parts):
    return "\n".join(parts) + "\n"


def zipped(members):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def cells(bars):
    return [["Date", *bars], *map(list, bars.itertuples())]


RESAVED = {
    "windows": PLAIN.replace("\n", "\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.rstrip(),
    "blank lines": lines("", HEAD, "", *ROWS[:2], "   ", *ROWS[2:], "", ""),
    "bare separators": lines(HEAD, *ROWS, ",,,,,"),
    "trailing separator": lines(HEAD, *(row + "," for row in ROWS)),
    "title": lines("Report,,,,,", "2024-03-15,,,,,", ",,,,,", HEAD, *ROWS),
    "details": lines("Ticker,X,Exchange,NYSE", HEAD, *ROWS),
    "units": lines(HEAD, ",USD,USD,USD,USD,shares", *ROWS),
    "groups": lines(",Prices,,,,Activity", HEAD, *ROWS),
    "two-line name": lines(HEAD.replace("Close", '"Close\nprice"'), *ROWS),
    "code fence": lines("```csv", HEAD, *ROWS, "```"),
    "concatenated": lines(HEAD, *ROWS[:3], HEAD, *ROWS[3:]),
    "totals": lines(HEAD, *ROWS, "Total,7245.75,7342.25,7179.25,7279,8245750"),
    "reversed columns": lines(*(",".join(row.split(",")[::-1]) for row in (HEAD, *ROWS))),
    "spaced quotes": lines(*(", ".join(f'"{c}"' for c in row.split(",")) for row in (HEAD, *ROWS))),
    "gzip": gzip.compress(PLAIN.encode()),
    "bzip2": bz2.compress(PLAIN.encode()),
    "xz": lzma.compress(PLAIN.encode()),
    "zip": zipped({"a.csv": PLAIN, "__MACOSX/._a.csv": "\0", "README.txt": "Prices"}),
    "parquet": DAYS.to_parquet(),
    "xlsx": workbook(Notes=[["Read me"]], Prices=[["Title"], [], *cells(DAYS)]),
    "xlsx, off the corner": workbook(Prices=[[None, None, *row] for row in cells(DAYS)]),
}


@pytest.mark.parametrize("kind", RESAVED)
def test_a_file_saved_another_way_gives_the_same_bars(read, kind):
    assert_bars(only(read(RESAVED[kind])))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (HEAD, "no row with both a date and a price"),
        ("<!DOCTYPE html><html>", "is a web page"),
        ('[{"t": 1709769600, "c": 1.5}]', "is JSON"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "Excel 97-2003"),
        (gzip.compress(PLAIN.encode())[:-20], "cannot be unpacked"),
        (zipped({"a.csv": PLAIN})[:-20], "cannot be unpacked"),
        (zipped({"README.txt": "Prices"}), "holds no file of bars"),
        (zipped({"xl/workbook.xml": "<"}), "damaged workbook"),
        (DAYS.to_parquet()[:-20], "damaged Parquet"),
        (PLAIN[:-12], "line 7 has 5 cells where 6 are expected"),
        (PLAIN.replace("980500", "980,500"), "line 3 has 7 cells"),
        (PLAIN.replace(".", ","), "line 2 has 9 cells"),
        (PLAIN.replace("980500", '"980500'), "never closed"),
        (PLAIN + lines("Date,Close,High,Low,Open,Volume", ROWS[0]), "line 8.*other columns"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",  # archives hold the time
)
def test_a_broken_file_is_refused_with_its_cause(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


@pytest.mark.parametrize("symbol", ["X", '"X"', "\N{LATIN SMALL LETTER E WITH ACUTE}"])
@pytest.mark.parametrize("foot", ["", "Downloaded today"])
def test_a_large_file_may_turn_odd_late(read, monkeypatch, symbol, foot):
    rows = [f"X,{row}" for row in ROWS[:-1]]
    content = lines("Title", "Symbol," + HEAD, *rows, f"{symbol},{ROWS[-1]}", foot).encode("cp1252")
    monkeypatch.setattr(files, "_LARGE", content.index(b"2024-03-13"))
    market = read(content)
    assert_bars(pd.concat(market.bars.values()))
    assert len(market.bars) == 1 + ("X" not in symbol)


def test_a_large_file_is_read_exactly(read):
    count = 210_000  # past the size at which it is streamed
    bars = bars_from_returns(ar1_returns(count, 0, volatility=1e-4), freq="min", gap=1e-4).round(3)
    bars.iloc[1::4] = np.nan
    content = pa.BufferOutputStream()
    csv.write_csv(pa.table(bars.reset_index()), content)
    assert_bars(only(read(content.getvalue().to_pybytes().replace(b'"', b""))), bars.dropna())


def test_a_glob_gives_a_symbol_a_file(save, tmp_path):
    save(gzip.compress(PLAIN.encode()), "a [1]/brk.b.csv.gz")
    save(PLAIN, "a [1]/AAPL.CSV")
    save("\0", "a [1]/~$AAPL.xlsx")
    assert list(load(tmp_path / "a [1]" / "*").bars) == ["AAPL", "brk.b"]


def test_a_missing_file_suggests_its_neighbour(save, tmp_path):
    save(PLAIN, "AAPL.csv")
    with pytest.raises(DataError, match=r'Did you mean "AAPL\.csv"'):
        load(tmp_path / "APPL.csv")
    with pytest.raises(DataError, match="is a folder"):
        load(tmp_path)


def test_archives_and_workbooks_give_a_symbol_a_part(read):
    assert list(read(zipped({"us/A.csv": PLAIN, "us/B.txt": PLAIN})).bars) == ["A", "B"]
    book = workbook(A=cells(MINUTES), B=cells(MINUTES * 2))
    assert list(read(book).bars) == ["A", "B"]
    assert_bars(only(read(book, sheet="B")), MINUTES * 2)
    with pytest.raises(DataError, match='no sheet "C"'):
        read(book, sheet="C")


def test_symbols_in_utf8_keep_their_letters(read):
    for symbols in (["Taë Däfî", "惊介淳肺"], ["ÅÄÖ"]):
        rows = (f"{symbol},{row}" for symbol in symbols for row in ROWS)
        assert list(read(lines("Symbol," + HEAD, *rows)).bars) == symbols


@pytest.mark.parametrize("typed", ["Nestle\u0301", "Nestl\xe9\0", "Nestl\xe9\xa0"])
def test_a_symbol_is_one_however_it_is_stored(read, typed):
    rows = [*(f"Nestl\xe9,{row}" for row in ROWS[:-1]), f"{typed},{ROWS[-1]}"]
    assert_bars(read(lines("Symbol," + HEAD, *rows)).bars["Nestl\xe9"])


def test_a_file_named_on_macos_gives_the_symbol_as_it_is_typed(save):
    assert list(load(save(PLAIN, "Nestle\u0301.csv")).bars) == ["Nestl\xe9"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "latin-1"])
def test_any_codec_can_be_named(read, encoding):
    assert_bars(only(read(PLAIN.encode(encoding), encoding=encoding)))


def test_the_encoding_can_be_set(read):
    content = PLAIN.replace("Close", "Закрытие").encode("koi8-r")
    with pytest.raises(DataError, match=r"set data\.encoding"):
        read(content)
    assert_bars(only(read(content, encoding="koi8-r")))


def test_the_later_file_wins(save):
    corrected = DAYS[2:].copy()
    corrected.loc["2024-03-11", "close"] = 1200
    early, late = save(DAYS[:4].to_csv(), "early.csv"), save(corrected.to_csv(), "late.csv")
    market = load({"X": [early, late]})
    assert_bars(market.bars["X"], pd.concat([DAYS[:2], corrected]))
    assert "differ on 1 close (2024-03-11)" in said(market)
    assert_bars(load({"X": [late, early]}).bars["X"])


def test_two_symbols_in_files_of_one_name_are_not_blended(save):
    with pytest.raises(DataError, match="both pass for prices"):
        load([save(PLAIN, "A/prices.csv"), save((DAYS * 2).to_csv(), "B/prices.csv")])
    with pytest.raises(DataError, match="both pass for X"):
        load({"X": save(workbook(A=cells(DAYS), B=cells(DAYS * 2)))})


def test_daily_and_intraday_files_are_not_joined():
    with pytest.raises(DataError, match="one has daily bars and one intraday"):
        load({"X": [DAYS, MINUTES]})


@pytest.mark.parametrize(
    "frame",
    [
        DAYS.reset_index(),
        DAYS.rename_axis(None).rename(columns=str.title),
        DAYS.tz_localize("Asia/Tokyo"),
        DAYS.set_axis(DAYS.index.as_unit("ns")).convert_dtypes(),
        DAYS.set_axis(DAYS.index.date).astype(object),
        DAYS.set_axis(DAYS.index.strftime("%d %b %Y")).astype(str),
        DAYS.to_period("D"),
        DAYS.reset_index().set_axis(range(6), axis=1),
        pd.concat({"X": DAYS}),
        pd.concat({"X": DAYS}, axis=1),
    ],
)
def test_dataframes(frame):
    assert_bars(only(load(frame)))


def test_the_bars_share_no_memory_with_the_callers_frame():
    frame = DAYS.copy()
    bars = only(load(frame))
    frame.iloc[0, 3], bars.iloc[1, 3] = 1.0, 1.0
    assert (bars["close"].iloc[0], frame["close"].iloc[1]) == (1210.75, 1228.25)


def test_load_bars_gives_five_columns_and_plain_errors(save):
    path = save(DAYS.assign(rsi=50).to_csv(), "X.csv")
    pd.testing.assert_frame_equal(foretest.load_bars(str(path))["X"], DAYS)
    with pytest.raises(ConfigError, match='resample: "7h" is not a bar length'):
        foretest.load_bars(path, resample="7h")
    with pytest.raises(ConfigError, match='Did you mean "start"'):
        foretest.load_bars(path, strat=1)


def test_a_benchmark_is_set_apart():
    market = load({"A": DAYS, "B": DAYS, "C": DAYS}, "C", symbols="A")
    assert (list(market.bars), list(market.benchmark)) == (["A"], ["C"])
    with pytest.raises(DataError, match='no symbol "SPX"'):
        load({"A": DAYS}, "SPX")
    with pytest.raises(DataError, match="only the benchmark"):
        load({"A": DAYS}, "A")


def test_the_samples():
    market = load_market(DataSettings(sample="nasdaq"), "SP500")
    assert len(market.bars["NASDAQ"]) == len(market.benchmark["SP500"]) == 5031
    assert market.bars_per_year == pytest.approx(252, abs=1)
    assert "SP500: The open repeats" in said(market)
    assert "NASDAQ: The open repeats" not in said(market)


def test_an_oversized_file_is_refused_unread(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FILE_SIZE", replace(limits.FILE_SIZE, most=1))
    (path := tmp_path / "big.csv").write_bytes(bytes(2 * limits.MEGABYTE))
    with pytest.raises(DataError, match="over the limit of 1 MB"):
        load(path)


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: gzip.compress(bytes(30 * limits.MEGABYTE)), "200 times its packed size"),
        (lambda: zipped({"a.csv": bytes(30 * limits.MEGABYTE)}), "200 times its packed size"),
        (lambda: gzip.compress(gzip.compress(gzip.compress(b"a"))), "2 archives inside"),
        (lambda: "1" * 2_000_000, "1,000,000 bytes a line"),
        (lambda: "2024-03-07" + ",1" * 60_000, "50,000 columns"),
    ],
)
def test_input_past_a_limit_is_refused(read, make, limit):
    with pytest.raises(DataError, match=f"over the limit of {limit}"):
        read(make())
