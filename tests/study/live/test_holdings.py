"""Lists of positions in the shapes in which brokers export them. The figures are made up."""

import pandas as pd
import pytest

from foretest.core.errors import InputError
from foretest.study.live.account import parse_aliases, read_account

SYMBOLS = ["AAPL", "MSFT", "BRK-B", "VOD.L", "0700.HK", "BTC-USD", "ES=F", "NA", "CASH"]
BOTH = {"AAPL": 1200, "MSFT": -30.5}

EXPORTS = {
    "plain": "symbol,size\nAAPL,1200\nMSFT,-30.5\n",
    "no header": "AAPL,1200\nMSFT,-30.5\n",
    "title, cash and total": (
        '"Positions for account Individual ...123 as of 04:10 PM ET, 2024/03/01"\n\n'
        '"Symbol","Description","Qty (Quantity)","Price","Mkt Val (Market Value)",\n'
        '"AAPL","APPLE INC","1,200","$179.66","$215,592.00",\n'
        '"MSFT","MICROSOFT CORP","-30.5","$415.50","-$12,672.75",\n'
        '"Cash & Cash Investments","--","--","--","$1,000.00",\n'
        '"Account Total","--","--","--","$203,919.25",\n'
    ),
    "sweep fund, type and small print": (
        "Account Number,Account Name,Symbol,Description,Quantity,Last Price,Current Value,Type\n"
        "X1,Mine,SPAXX**,HELD IN MONEY MARKET,,,$1000.00,Cash,\n"
        "X1,Mine,AAPL,APPLE INC,1000,$179.66,$179660.00,Cash,\n"
        "X1,Mine,AAPL,APPLE INC,200,$179.66,$35932.00,Margin,\n"
        "X1,Mine,MSFT,MICROSOFT CORP,30.5,$415.50,$12672.75,Short,\n"
        "X1,Mine,Pending Activity,,,,$12.00,,\n\n"
        '"The data in this file is for your own use, and is not for distribution."\n'
    ),
    "statement of many tables": (
        "Statement,Header,Field Name,Field Value\nStatement,Data,Title,Activity Statement\n"
        "Open Positions,Header,DataDiscriminator,Asset Category,Currency,Symbol,Quantity,Mult\n"
        'Open Positions,Data,Summary,Stocks,USD,AAPL,"1,200",1\n'
        'Open Positions,Data,Lot,Stocks,USD,AAPL,"1,000",1\n'
        "Open Positions,Data,Lot,Stocks,USD,AAPL,200,1\n"
        "Open Positions,Data,Summary,Stocks,USD,MSFT,-30.5,1\n"
        "Open Positions,Total,,Stocks,USD,,,\n"
        "Trades,Header,DataDiscriminator,Asset Category,Currency,Symbol,Quantity\n"
        "Trades,Data,Order,Stocks,USD,AAPL,200\n"
    ),
    "positions above trades": (
        "Investment Name,Symbol,Shares,Share Price\nApple,AAPL,1200,179.66\nMS,MSFT,(30.5),415.5\n"
        "\nTrade Date,Transaction Type,Symbol,Shares,Share Price\n2024-01-02,Buy,AAPL,200,170\n"
    ),
    "german": "Depot\n\nName;Ticker;Stück;Kurs\nApple;AAPL;1.200;179,66\nMS;MSFT;-30,5;415,50\n",
    "a side and a term": (
        "Ticker\tSide\tQty\tTerm\nAAPL\tLong\t1200\tShort\nMSFT\tShort\t30.5\tLong\nTotal\t\t1230.5\n"
    ),
    "a column a side": "Symbol,Long Quantity,Short Quantity\nAAPL,1200,0\nMSFT,,30.5\n",
    "lots by date under their symbol": (
        "Symbol,Qty #,Price Paid $\nAAPL,1200,150\n01/02/2020,1000,140\n03/04/2021,200,200\n"
        "MSFT,-30.5,400\nCASH ACCOUNT,,\nTOTAL,,\n"
    ),
    "units beside money": "Code,Amount,Position,Position (%)\nAAPL,5,1200,9\nMSFT,6,-30.5,2\n",
}


def account(tmp_path, text, **aliases):
    (path := tmp_path / "positions.csv").write_text(text, encoding="utf-8")
    found, notes = read_account(path, 1.0, SYMBOLS, aliases)
    return found.holdings, found.outside, " ".join(note.text for note in notes)


@pytest.mark.parametrize("text", EXPORTS.values(), ids=EXPORTS)
def test_an_export_is_read_as_it_comes(tmp_path, text):
    assert account(tmp_path, text)[:2] == (BOTH, {})


def test_a_workbook_parquet_and_pythons_own_tables_are_read_alike(tmp_path):
    frame = pd.DataFrame({"Ticker": list(BOTH), "Shares": list(BOTH.values())})
    frame.to_excel(tmp_path / "a.xlsx", startrow=2)
    frame.to_parquet(tmp_path / "a.parquet")
    tables = [frame, frame.set_index("Ticker"), pd.Series(BOTH), BOTH]
    for source in (tmp_path / "a.xlsx", str(tmp_path / "a.parquet"), *tables):
        assert read_account(source, 1.0, SYMBOLS, {})[0].holdings == BOTH


@pytest.mark.parametrize("text", ["symbol,size\n", "Symbol,Qty,Value\nCash,--,500\nTotal,0,500\n"])
def test_an_account_may_hold_nothing(tmp_path, text):
    assert account(tmp_path, text)[:2] == ({}, {})


def test_another_case_or_punctuation_is_the_same_symbol_and_a_note_says_so(tmp_path):
    held, outside, said = account(tmp_path, "symbol,size\naapl,1\nBRK/B,2\nBRK B,3\nBRK.A,4\n")
    assert (held, outside) == ({"AAPL": 1, "BRK-B": 5}, {"BRK.A": 4})
    assert "Read aapl as AAPL, BRK/B as BRK-B" in said and "BRK-B (2 rows)" in said


def test_tickers_that_look_like_a_blank_or_like_cash_are_holdings(tmp_path):
    text = "#,symbol,size\n1,NA,5\n2,CASH,6\n3,Cash,\n"
    assert account(tmp_path, text)[:2] == ({"NA": 5, "CASH": 6}, {})


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("NASDAQ:AAPL", "AAPL"),
        ("AAPL US Equity", "AAPL"),
        ("AAPL.US", "AAPL"),
        ("US.AAPL", "AAPL"),
        ("Cash", "CASH"),
        ("VOD", "VOD.L"),
        ("700", "0700.HK"),
        ("BTC", "BTC-USD"),
        ("BTCUSDT", "BTC-USD"),
        ("/ESH27", "ES=F"),
    ],
)
def test_a_name_that_may_be_one_of_the_studys_is_asked_about(tmp_path, name, symbol):
    text = f"symbol,size\nMSFT,1\n{name},2\n"
    with pytest.raises(InputError, match=f'line 3: is "{name}" the study\'s {symbol}'):
        account(tmp_path, text)
    assert account(tmp_path, text, **parse_aliases([f"{name}={symbol}"]))[0][symbol] == 2
    assert account(tmp_path, text, **parse_aliases([f"{name}="]))[1] == {name: 2}


def test_a_slip_of_the_finger_is_pointed_out(tmp_path):
    assert 'Did you mean "AAPL"?' in account(tmp_path, "symbol,size\nAPPL,2\n")[2]


def test_an_option_is_not_its_share(tmp_path):
    text = "Symbol,Type,Quantity\nAAPL,Stock,100\nAAPL,Option,-1\nMSFT 250117C00400000,,2\n"
    held, outside, _ = account(tmp_path, text)
    assert (held, outside) == ({"AAPL": 100}, {"AAPL option": -1, "MSFT 250117C00400000": 2})


def test_a_lone_comma_between_commas_groups_thousands_and_a_note_says_so(tmp_path):
    held, _, said = account(tmp_path, 'symbol,size\nAAPL,"1,200"\n')
    assert held == {"AAPL": 1200} and "thousands mark" in said


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("symbol,value\nAAPL,5000\n", "cannot tell which columns"),
        ("symbol,weight\nAAPL,0.5\n", "cannot tell which columns"),
        ("symbol;size\nAAPL;1.200\n", "line 2.*decimal or a thousands mark"),
        ("symbol,size\nAAPL,1,200\n", "line 2 has more cells"),
        ("symbol,size\nAAPL,\n", "line 2: AAPL has no size"),
        ("symbol,size\nAAPL,ten\n", "line 2.*is not a number"),
        ("symbol,size\nAAPL,inf\n", "line 2: AAPL has no size"),
        ("symbol,size\nAAPL,5\n,7\n", "line 3: a size has no symbol"),
        ("symbol,size\n#AAPL,5\n", "line 2: a size has no symbol"),
        ("symbol,amount\nAAPL,$500\n", "not a number of units"),
        ("symbol,shares,quantity\nAAPL,5,6\n", 'both "shares" and "quantity"'),
        ("symbol,side,size\nAAPL,long,-5\n", "long or short"),
        ("symbol,side,size\nAAPL,up,5\n", "long or short"),
        ("account,symbol,size\nIRA,AAPL,5\nJoint,MSFT,6\n", "line 3: MSFT is in another account"),
        ("symbol,size\nAAPL,5\n\nJoint\nsymbol,size\nAAPL,6\n", "another account"),
        ("Action,Symbol,Quantity\nBuy,AAPL,5\nSell,AAPL,5\n", "lists trades"),
        ("ISIN,Quantity\nUS0378331005,5\n", "is no ticker"),
        ("Name,Quantity\nApple Inc,5\n", "is no ticker"),
    ],
)
def test_what_could_be_misread_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        account(tmp_path, text)
