import io

import numpy as np
import pandas as pd
import pytest
from exports import DAYS, load, said
from synthetic import random_walk

from foretest.core.errors import DataError
from foretest.core.market.facts import Fact

FILES = dict.fromkeys(("A", "NA", "007"), DAYS)  # 7, 8, 11, 12, 13 and 14 March 2024
MEMBERS = """ticker,start_date,end_date
A,2001-01-31,2024-03-11
A,2024-03-13,
NA,2024-03-08,
GONE,2020-01-31,2024-03-08
OLD,2001-01-31,2024-03-07
"""
EXPECTED = {"A": [1, 1, 0, 0, 1, 1], "NA": [0, 1, 1, 1, 1, 1], "007": [0] * 6}
FRAME = pd.read_csv(io.StringIO(MEMBERS), keep_default_na=False, na_values="", parse_dates=[1, 2])


def members(market):
    return market.panel.members.astype(int).to_dict("list")


def test_members_are_marked_and_the_missing_are_counted(save):
    market = load(FILES, universe=save(MEMBERS))
    assert members(market) == EXPECTED
    assert "No prices for 1 of the 3 members in the data's span: GONE." in said(market)
    assert "1 of the 3 symbols with prices are never members: 007." in said(market)
    assert list(market.bars["A"]) == list(DAYS)


@pytest.mark.parametrize(
    "content",
    [
        MEMBERS.partition("\n")[2],
        MEMBERS.replace("ticker,start_date,end_date", "Kürzel,von,bis").encode("cp1252"),
        "Members of an index\n\n" + MEMBERS.replace(",\n", ",9999-12-31\n") + "\nSource: a vendor",
        MEMBERS.replace(",\n", ",present\n").replace(",", "\t").encode("utf-16"),
        FRAME.to_csv(sep=";", date_format="%d.%m.%Y"),
        FRAME.to_csv(index=False, date_format="%Y%m%d"),
        FRAME.set_axis(["Symbol", "Date added", "Date removed"], axis=1).iloc[:, ::-1].to_csv(),
        f"```csv\n{MEMBERS}```\n",
        FRAME.to_parquet(),
    ],
    ids=lambda content: str(len(content)),
)
def test_members_as_people_write_them(save, content):
    assert members(load(FILES, universe=save(content))) == EXPECTED


def test_members_from_a_frame_or_a_workbook(tmp_path):
    FRAME.to_excel(tmp_path / "members.xlsx", index=False)
    for source in (FRAME, FRAME.set_index("ticker"), FRAME[::-1], tmp_path / "members.xlsx"):
        assert members(load(FILES, universe=source)) == EXPECTED


def test_the_exchanges_day_at_the_close_decides():
    universe = pd.DataFrame({"symbol": ["A"], "start": "2024-03-05", "end": "2024-03-06"})
    hours = pd.date_range("2024-03-04", periods=72, freq="h", tz="Asia/Tokyo")
    market = load({"A": random_walk(72).set_axis(hours)}, universe=universe)
    assert members(market)["A"] == [0] * 24 + [1] * 24 + [0] * 24
    weeks = load(FILES, universe=FRAME, resample="1w")
    assert members(weeks)["NA"] == [1, 1]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("symbol,start,end\nX,2020-01-31,", "none of the data's symbols"),
        ("symbol,start,end\nA,2020-01-31,2021-01-31", "no symbol is a member while it has bars"),
        ("symbol,start,end\nA,2024-01-31,2021-01-31", "line 2: .* is before its start"),
        ("symbol,start,end\nA,2024-01-31,soon", 'line 2: "soon" .* is not a date'),
        ("symbol,start,end\nA,,2024-03-12", "Give the day that it joined"),
        ("symbol,start,end\nA,01/02/2024,", r"Set data\.universe\.date_order"),
        ("symbol,start\nA,2024-01-31", "which column is the end"),
        ("", "has no row of symbol, start, end"),
    ],
)
def test_a_bad_universe_is_refused(save, content, message):
    with pytest.raises(DataError, match=message):
        load(FILES, universe=save(content))


@pytest.mark.parametrize(
    "content",
    [
        "Symbol,Security,GICS Sector,GICS Sub-Industry\nA,a,Real Estate,x\n007,b,Energy,y\nX,c,Z,z",
        "A;Real Estate\n007;Energy\nNA;\n",
    ],
)
def test_groups_are_numbered_by_name(save, content):
    market = load(FILES, groups=save(content))
    assert market.groups == ("Energy", "Real Estate")
    np.testing.assert_array_equal(market.panel.table(Fact.GROUP), [[1, np.nan, 0]] * 6)
    assert "No group for 1 of 3 symbols: NA." in said(market)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("symbol,group\nA,x\nA,y", "line 3: .* second group for A"),
        ("symbol,group\nX,x", "none of the data's symbols"),
        ("symbol,size,style\nA,x,y", r"data\.groups\.columns: \{group: NAME\}"),
    ],
)
def test_bad_groups_are_refused(save, content, message):
    with pytest.raises(DataError, match=message):
        load(FILES, groups=save(content))


def test_a_named_column_gives_the_groups(save):
    groups = {"files": save("symbol,size,style\nA,x,y"), "columns": {"group": "style"}}
    assert load(FILES, groups=groups).groups == ("y",)


def test_the_bars_own_columns_pass_through_as_facts():
    market = load({"A": DAYS.assign(bar_member=[np.nan, 0, 1, 1, 1, 0], bar_group=1)})
    assert members(market) == {"A": [0, 0, 1, 1, 1, 0]}
    assert (market.groups, list(market.bars["A"])) == (("0", "1"), list(DAYS))
    for fact in ("bar_member", "bar_group"):
        with pytest.raises(DataError, match=fact):
            load({"A": DAYS.assign(**{fact: 0.5})})
