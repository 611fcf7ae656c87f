"""A row without an open must offer no range to trade on after a fill at its close."""

from foretest import load_bars


def test_only_the_row_without_an_open_becomes_its_close(tmp_path):
    rows = "Date,Open,High,Low,Close\n2024-01-02,10,12,9,11\n2024-01-03,,13,10,12\n"
    (tmp_path / "A.csv").write_text(rows)
    prices = load_bars(tmp_path / "A.csv")["A"][["open", "high", "low", "close"]]
    assert prices.to_numpy().tolist() == [[10, 12, 9, 11], [12, 12, 12, 12]]
