"""Symbols whose bars end: what a holder is paid, and what if they come back."""

from __future__ import annotations

from foretest.sim.engine.account import Account
from foretest.sim.engine.book import Book
from foretest.sim.engine.orders import Holding, OrderKind, Reason, Status
from foretest.sim.native.records import List, Memory, Record, seldom


class ListingChange(Record):
    """A symbol counts as delisted from the close of one row, and until the open of another."""

    symbol: int
    row: int


class Payout(Record):
    holding: Holding
    row: int
    last_row: int
    """That of its last bar."""
    size: float
    last_close: float
    value: float
    """At the last close, in the account's currency."""
    was_taken_back: bool = False


ListingChanges = List[ListingChange]
Payouts = List[Payout]


class Delistings(Record):
    """A payout is final only if the symbol never trades again, which no past bar can tell."""

    account: Account
    book: Book
    beginnings: ListingChanges
    endings: ListingChanges
    """Both in order of their rows."""
    payouts: Payouts
    begun: int = 0
    ended: int = 0
    last_return: int = -1
    """The latest row on which a symbol came back."""

    def __init__(
        self,
        memory: Memory,
        account: Account,
        book: Book,
        beginnings: ListingChanges,
        endings: ListingChanges,
    ) -> None:
        self.account, self.book, self.payouts = account, book, Payouts(memory)
        self.beginnings, self.endings = beginnings, endings

    def take_back(self) -> None:
        """Before the open, for each symbol that trades again."""
        while self._is_due(self.endings, self.ended):
            self._relist(self.account.holdings[self.endings[self.ended].symbol])
            self.ended, self.last_return = self.ended + 1, self.account.clock.row

    def pay_out(self) -> None:
        """At the row's close, since only then is it known to hold no bar of theirs."""
        while self._is_due(self.beginnings, self.begun):
            self._delist(self.account.holdings[self.beginnings[self.begun].symbol])
            self.begun += 1

    def _is_due(self, changes: ListingChanges, done: int) -> bool:
        return done < len(changes) and changes[done].row == self.account.clock.row

    @seldom
    def _delist(self, holding: Holding) -> None:
        history, memory = holding.history, self.account.space
        history.is_delisted = True
        for order in self.book.live:
            if order.holding == holding:
                self.book.end(order, Status.CANCELLED, Reason.DELISTED)
        if holding.size:
            row, value = self.account.clock.row, holding.terms.value(history.close, holding.rate)
            size = holding.size
            payout = Payout(memory, holding, row, history.row, size, history.close, size * value)
            self.payouts.append(payout)
            self._transfer(payout, OrderKind.DELISTING, -size)

    @seldom
    def _relist(self, holding: Holding) -> None:
        """The holder gets the position back at the price that was paid for it, and sells it as any
        order would. So a halt spares nobody the loss that follows it."""
        holding.history.is_delisted = False
        for payout in self.payouts:
            if payout.holding == holding and not payout.was_taken_back:
                payout.was_taken_back = True
                self._transfer(payout, OrderKind.RELISTING, payout.size)
                self.book.impose_exit(holding, payout.last_row, OrderKind.SETTLEMENT)

    def _transfer(self, payout: Payout, kind: OrderKind, size: float) -> None:
        is_future = payout.holding.terms.is_future  # it expires, and does not fail
        change = 0.0 if is_future else self.account.conditions.delisting_return
        price = payout.last_close * (1 + change)
        order = self.book.impose(payout.holding, payout.last_row, kind, size)
        self.account.transfer(order, price)
        self.book.after_transfer(order, price)
