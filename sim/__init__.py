"""The replay: a backtrader feed, broker and ledger."""
