"""The same bars in the layouts of many vendors. Each must be read with no setting."""

# ruff: noqa: E501, RUF001

import pandas as pd
import pytest
from exports import DAYS, MINUTES, assert_bars, only, written

DATE, US, DOTS = "{t:%Y-%m-%d}", "{t:%m/%d/%Y}", "{t:%d.%m.%Y}"
OHLC = "{o},{h},{l},{c}"
OHLCV = OHLC + ",{v}"


def quoted(*cells):
    return ",".join(f'"{cell}"' for cell in cells)


DAILY = {
    "yahoo": ("Date,Open,High,Low,Close,Adj Close,Volume", f"{DATE},{OHLC},{{c}},{{v}}"),
    "yahoo page": ("Date\tOpen\tHigh\tLow\tClose*\tAdj Close**\tVolume", "{t:%b %d, %Y}\t{o:us}\t{h:us}\t{l:us}\t{c:us}\t{c:us}\t{v:us}", "Mar 14, 2024\t0.24 Dividend"),
    "yfinance": ("Price,Close,High,Low,Open,Volume\nTicker,X,X,X,X,X\nDate,,,,,", DATE + ",{c},{h},{l},{o},{v}"),
    "yfinance, saved again": ("Price,Close,High,Low,Open,Volume", DATE + ",{c},{h},{l},{o},{v}"),
    "pandas with its index": (",Unnamed: 0,Date,Open,High,Low,Close,Volume", f"{{i}},{{i}},{DATE},{OHLCV}"),
    "quantmod": ('"X.Open" "X.High" "X.Low" "X.Close" "X.Volume" "X.Adjusted"', f'"{DATE}" {{o}} {{h}} {{l}} {{c}} {{v}} {{c}}'),
    "investing.com": ('\ufeff"Date","Price","Open","High","Low","Vol.","Change %"', quoted(US, "{c:us}", "{o:us}", "{h:us}", "{l:us}", "{v:k}", "-0.59%"), '"","Highest:1,241.00","Lowest:1,181.75","Difference:59.25","Average:1,213.2","Change %:2.1"'),
    "investing.com, Spanish": ('"Fecha","Último","Apertura","Máximo","Mínimo","Vol.","% var."', quoted(DOTS, "{c:de}", "{o:de}", "{h:de}", "{l:de}", "{v:de}", "0,59%")),
    "investing.com, Russian": ('"Дата","Цена","Откр.","Макс.","Мин.","Объём","Изм. %"', quoted(DOTS, "{c:de}", "{o:de}", "{h:de}", "{l:de}", "{v:de}", "0,59%")),
    "investing.com, Turkish": ('"Tarih","Şimdi","Açılış","Yüksek","Düşük","Hac.","Fark %"', quoted(DOTS, "{c:de}", "{o:de}", "{h:de}", "{l:de}", "{v:de}", "0,59%")),
    "nasdaq.com": ("Date,Close/Last,Volume,Open,High,Low", US + ",${c},{v},${o},${h},${l}"),
    "wsj": ("Date, Open, High, Low, Close, Volume", "{t:%m/%d/%y}, {o}, {h}, {l}, {c}, {v}"),
    "marketwatch": ("Date,Open,High,Low,Close,Volume", US + "," + quoted("{o:us}", "{h:us}", "{l:us}", "{c:us}", "{v:us}")),
    "barchart": ('Time,Open,High,Low,Last,Change,%Chg,Volume,"Open Int"', f"{US},{OHLC},-1.5,+0.12%,{{v}},N/A", '"Downloaded from Barchart.com as of 03-15-2024 09:15am CDT"'),
    "google sheets": ("Date,Open,High,Low,Close,Volume", f"{US} 16:00:00,{OHLCV}"),
    "google finance": ("Date,Open,High,Low,Close,Volume", "{t:%d-%b-%y}," + OHLCV),
    "macrotrends": ('"Macrotrends Data Download"\n\n"X - Historical Price, Volume Data"\n"Note: 2024 prices, adjusted for 2 splits."\n\n\ndate,open,high,low,close,volume', f"{DATE},{OHLCV}"),
    "stooq": ("<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>,<OPENINT>", f"X.US,D,{{t:%Y%m%d}},000000,{OHLCV},0"),
    "stooq, Polish": ("Data,Otwarcie,Najwyzszy,Najnizszy,Zamkniecie,Wolumen", f"{DATE},{OHLCV}"),
    "metastock": ("<TICKER>,<DTYYYYMMDD>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>", "X,{t:%Y%m%d}," + OHLCV),
    "metatrader 4": ("", "{t:%Y.%m.%d},00:00," + OHLCV),
    "metatrader 5": ("<DATE>\t<OPEN>\t<HIGH>\t<LOW>\t<CLOSE>\t<TICKVOL>\t<VOL>\t<SPREAD>", "{t:%Y.%m.%d}\t{o}\t{h}\t{l}\t{c}\t{v}\t0\t2"),
    "alpha vantage": ("date,1. open,2. high,3. low,4. close,5. adjusted close,6. volume,7. dividend amount", f"{DATE},{OHLC},{{c}},{{v}},0.0"),
    "tiingo": ("date,close,high,low,open,volume,adjClose,adjHigh,adjLow,adjOpen,adjVolume,divCash,splitFactor", DATE + "T00:00:00.000Z,{c},{h},{l},{o},{v},{c},{h},{l},{o},{v},0.0,1.0"),
    "eodhd": ("Date,Open,High,Low,Close,Adjusted_close,Volume", f"{DATE},{OHLC},{{c}},{{v}}"),
    "polygon": ("v,vw,o,c,h,l,t,n", "{v},{c},{o},{c},{h},{l},{s}000,5120"),
    "alpaca": ("symbol,timestamp,open,high,low,close,volume,trade_count,vwap", f"X,{DATE} 05:00:00+00:00,{OHLCV},512,{{c}}"),
    "interactive brokers": ("date,open,high,low,close,volume,average,barCount", f"{{t:%Y%m%d}},{OHLCV},{{c}},512"),
    "kaggle stocks": ("date,open,high,low,close,volume,Name", f"{DATE},{OHLCV},X"),
    "kaggle crypto": ("SNo,Name,Symbol,Date,High,Low,Open,Close,Volume,Marketcap", "{i},Coin,X," + DATE + " 23:59:59,{h},{l},{o},{c},{v},1.6e9"),
    "coinmarketcap": ("timeOpen;timeClose;timeHigh;timeLow;name;open;high;low;close;volume;marketCap;timestamp", f'"{DATE}T00:00:00.000Z";"{DATE}T23:59:59.999Z";"{DATE}T08:10:00.000Z";"{DATE}T02:00:00.000Z";"2781";{{o}};{{h}};{{l}};{{c}};{{v}};1603.5;"{DATE}T23:59:59.999Z"'),
    "cryptodatadownload": ("https://www.CryptoDataDownload.com\nunix,date,symbol,open,high,low,close,Volume USD,Volume BTC", f"{{s}},{DATE} 00:00:00,BTC/USD,{OHLC},9.5,{{v}}"),
    "cryptocompare": ("time,high,low,open,volumefrom,volumeto,close", "{s},{h},{l},{o},{v},9.5,{c}"),
    "kraken": ("", f"{{s}},{OHLCV},512"),
    "kraken api": ("", f"{{s}},{OHLC},{{c}},{{v}},512"),
    "coinbase": ("", "{s},{l},{h},{o},{c},{v}"),
    "bitfinex": ("", "{s}000,{o},{c},{h},{l},{v}"),
    "bloomberg": ("Security,X US Equity,,,,\nStart Date,3/7/2024 0:00,,,,\nEnd Date,3/14/2024 0:00,,,,\nPeriod,D,,,,\n,,,,,\nDate,PX_LAST,PX_OPEN,PX_HIGH,PX_LOW,PX_VOLUME", US + ",{c},{o},{h},{l},{v}"),
    "refinitiv": ("Exchange Date,Close,Net,%Chg,Open,Low,High,Volume,Turnover - USD", "{t:%d-%b-%Y},{c},+1.5,+0.1%,{o},{l},{h},{v},512.5"),
    "crsp": ("PERMNO,date,TICKER,BIDLO,ASKHI,PRC,VOL,RET,OPENPRC", "14593,{t:%Y%m%d},X,{l},{h},-{c},{v},C,{o}"),
    "compustat": ("gvkey,iid,datadate,tic,cshtrd,prccd,prchd,prcld,prcod", "001690,01,{t:%d%b%Y},X,{v},{c},{h},{l},{o}"),
    "nse": ('"Date ","series ","OPEN ","HIGH ","LOW ","PREV. CLOSE ","ltp ","close ","52W H ","VOLUME ","VALUE "', quoted("{t:%d-%b-%Y}", "EQ", "{o:us}", "{h:us}", "{l:us}", "1,000.00", "1,001.00", "{c:us}", "1,500.00", "{v:us}", "6,18,98,63,144.50")),
    "bse": ("Date,Open Price,High Price,Low Price,Close Price,WAP,No.of Shares,Spread High-Low,Spread Close-Open", f"{{t:%d-%B-%Y}},{OHLC},{{c}},{{v}},3.5,-1.5"),
    "tushare": ("ts_code,trade_date,open,high,low,close,pre_close,change,pct_chg,vol,amount", f"000001.SZ,{{t:%Y%m%d}},{OHLC},1200.5,-1.5,0.1,{{v}},512.5"),
    "akshare": ("日期,股票代码,开盘,收盘,最高,最低,成交量,成交额,振幅", DATE + ",000001,{o},{c},{h},{l},{v},512.5,1.2"),
    "twse": ('"113年03月 2330 各日成交資訊"\n"日期","成交股數","成交金額","開盤價","最高價","最低價","收盤價",', quoted("113/{t:%m/%d}", "{v:us}", "9,512", "{o:us}", "{h:us}", "{l:us}", "{c:us}") + ",", '"說明:"'),
    "krx": ("일자,종가,대비,등락률,시가,고가,저가,거래량", quoted("{t:%Y/%m/%d}", "{c}", "-100", "-0.14", "{o}", "{h}", "{l}", "{v}")),
    "yahoo japan": ("日付,始値,高値,安値,終値,出来高,調整後終値", f"{{t.year}}年{{t.month}}月{{t.day}}日,{OHLCV},{{c}}"),
    "finam": ("<TICKER>;<PER>;<DATE>;<TIME>;<OPEN>;<HIGH>;<LOW>;<CLOSE>;<VOL>", "X;D;{t:%d/%m/%y};000000;{o};{h};{l};{c};{v}"),
    "moex": ("history\n\nBOARDID;TRADEDATE;SECID;VALUE;OPEN;LOW;HIGH;LEGALCLOSEPRICE;CLOSE;VOLUME", "TQBR;" + DATE + ";X;512.5;{o};{l};{h};1200.5;{c};{v}", "\nhistory.cursor\n\nINDEX;TOTAL;PAGESIZE\n0;6;100"),
    "b3": ("Data;Abertura;Máxima;Mínima;Fechamento;Volume", "{t:%d/%m/%Y};R$ {o:de};R$ {h:de};R$ {l:de};R$ {c:de};{v:de}"),
    "euronext": ('"Historical Data"\n"From 2024-03-07 to 2024-03-14"\nFR0000120271\nDate;Open;High;Low;Last;Close;"Number of Shares";"Number of Trades";Turnover', "{t:%d/%m/%Y};{o};{h};{l};1200.5;{c};{v};512;9512"),
    "boursorama": ("date\touv\thaut\tbas\tclot\tvol\tdevise\t", "{t:%d/%m/%Y} 00:00\t{o}\t{h}\t{l}\t{c}\t{v}\tEUR\t"),
    "abc bourse": ("", "FR0000120271;{t:%d/%m/%y};{o:comma};{h:comma};{l:comma};{c:comma};{v}"),
    "french spreadsheet": ("Date;Ouverture;Plus haut;Plus bas;Cours de clôture;Volume", "{t.day} mars {t.year};{o:fr} €;{h:fr} €;{l:fr} €;{c:fr} €;{v:fr}"),
    "ariva": ("Datum;Erster;Hoch;Tief;Schlusskurs;Stuecke;Volumen", DATE + ";{o:de};{h:de};{l:de};{c:de};{v:de};9.512.000"),
    "swiss": ("Datum;Eröffnung;Hoch;Tief;Schluss;Volumen", "{t.day}. März {t.year};{o:ch};{h:ch};{l:ch};{c:ch};{v:ch}"),
    "nasdaq nordic": ("sep=;\nDate;Bid;Ask;Opening price;High price;Low price;Closing price;Average price;Total volume;", DATE + ";1,5;1,6;{o:comma};{h:comma};{l:comma};{c:comma};1,5;{v};"),
    "fxcm": ("DateTime,BidOpen,BidHigh,BidLow,BidClose,AskOpen,AskHigh,AskLow,AskClose,Volume", f"{US} 00:00:00.000,{OHLC},1,1,1,1,{{v}}"),
    "aligned text": ("Date        Open     High     Low      Close    Volume", DATE + "  {o:<8} {h:<8} {l:<8} {c:<8} {v}"),
    "pipes": ("Date|Open|High|Low|Close|Volume", "{t:%A, %B %d, %Y}|{o}|{h}|{l}|{c}|{v}"),
}  # fmt: skip

INTRADAY = {
    "kaggle bitcoin": ("Timestamp,Open,High,Low,Close,Volume_(BTC),Volume_(Currency),Weighted_Price", f"{{s}},{OHLCV},9.5,{{c}}", "1710425040,NaN,NaN,NaN,NaN,NaN,NaN,NaN"),
    "kaggle bitcoin, newer": ("Timestamp,Open,High,Low,Close,Volume", "{s}.0," + OHLCV),
    "binance": ("", f"{{s}}000,{OHLCV},{{s}}999,9.5,512,1.5,2.5,0"),
    "binance, microseconds": ("open_time,open,high,low,close,volume,close_time,quote_volume", f"{{s}}000000,{OHLCV},{{s}}999999,9.5"),
    "polygon flat file": ("ticker,volume,open,close,high,low,window_start,transactions", "X,{v},{o},{c},{h},{l},{s}000000000,512"),
    "databento": ("ts_event,rtype,instrument_id,open,high,low,close,volume,symbol", f"{{t:%Y-%m-%dT%H:%M:%S}}.000000000Z,33,4916,{OHLCV},ESH4"),
    "histdata": ("", "{t:%Y%m%d %H%M%S};{o};{h};{l};{c};{v}"),
    "kibot": ("", f"{US},{{t:%H:%M}},{OHLCV}"),
    "forex tester": ("", "EURUSD,{t:%Y%m%d},{t:%H%M%S}," + OHLCV),
    "dukascopy": ("Gmt time,Open,High,Low,Close,Volume", f"{DOTS} {{t:%H:%M:%S}}.000,{OHLCV}"),
    "dukascopy, local": ("Local time,Open,High,Low,Close,Volume", f"{DOTS} {{t:%H:%M:%S}}.000 GMT-0000,{OHLCV}"),
    "interactive brokers": ("Date,Open,High,Low,Close,Volume", "{t:%Y%m%d  %H:%M:%S} Europe/London," + OHLCV),
    "tradestation": ('"Date","Time","Open","High","Low","Close","Volume"', f"{US},{{t:%I:%M %p}},{OHLCV}"),
    "sierra chart": ("Date, Time, Open, High, Low, Last, Volume", "{t.year}/{t.month}/{t.day}, {t:%H:%M:%S}.0, {o}, {h}, {l}, {c}, {v}"),
    "finam": ("<TICKER>,<PER>,<DATE>,<TIME>,<OPEN>,<HIGH>,<LOW>,<CLOSE>,<VOL>", "X,1,{t:%Y%m%d},{t:%H%M%S}," + OHLCV),
    "date and stamp": ("date,timestamp,open,high,low,close,volume", f"{DATE},{{t}},{OHLCV}"),
    "all digits": ("datetime,open,high,low,close,volume", "{t:%Y%m%d%H%M}," + OHLCV),
    "javascript": ("time,open,high,low,close,volume", "{t:%a %b %d %Y %H:%M:%S} GMT+0000 (UTC)," + OHLCV),
}  # fmt: skip

CLOSES = {
    "fred": ("observation_date,DCOILWTICO", DATE + ",{c}", "2024-03-15,."),
    "coingecko": ("snapped_at,price,market_cap,total_volume", DATE + " 00:00:00 UTC,{c},1603.5,{v}"),
    "ecb": ('"DATE","TIME PERIOD","US dollar/Euro (EXR.D.USD.EUR.SP00.A)"', quoted(DATE, "{t:%d %b %Y}", "{c}")),
    "fund": ("NAV Date,NAV,Daily change", "{t:%d/%m/%Y},£{c},(0.12)"),
    "prophet": ("ds,y", DATE + ",{c}"),
    "no header": ("", DATE + ",{c}"),
    "adjusted only": ("Date,Adj Close", DATE + ",{c}"),
}  # fmt: skip


@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize("vendor", DAILY)
def test_daily_layouts(read, vendor, step):
    assert_bars(only(read(written(*DAILY[vendor], bars=DAYS[::step]))))


@pytest.mark.parametrize("vendor", INTRADAY)
def test_intraday_layouts(read, vendor):
    assert_bars(only(read(written(*INTRADAY[vendor], bars=MINUTES))), MINUTES)


@pytest.mark.parametrize("vendor", CLOSES)
def test_a_series_of_closes_has_flat_bars(read, vendor):
    flat = pd.DataFrame(dict.fromkeys(["open", "high", "low", "close"], DAYS["close"]))
    assert_bars(only(read(written(*CLOSES[vendor]))), flat)


@pytest.mark.parametrize(
    ("vendor", "encoding"),
    [
        ("swiss", "cp1252"),
        ("b3", "cp1252"),
        ("french spreadsheet", "cp1252"),
        ("investing.com, Russian", "cp1251"),
        ("akshare", "gbk"),
        ("twse", "big5"),
        ("krx", "cp949"),
        ("yahoo japan", "cp932"),
        ("metatrader 5", "utf-16"),
        ("metatrader 5", "utf-16-le"),
        ("yahoo", "utf-8-sig"),
    ],
)
def test_encodings(read, vendor, encoding):
    assert_bars(only(read(written(*DAILY[vendor]).encode(encoding))))
