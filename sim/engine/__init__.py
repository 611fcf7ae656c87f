"""The rules of trading: orders, fills, costs and the account. It knows nothing of backtrader.

Its records and their methods run as machine code, so they keep to what sim/native/records.py
allows. They have no None among numbers: a price that is absent is NaN, and a setting is 0.
"""
