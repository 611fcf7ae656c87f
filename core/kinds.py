"""What a forecast can say. Each kind has its label, its rivals, its loss and its reading here.

Between stages a forecast is in its kind's own units, and NaN means "no view". Prices appear only
at the edges: in a user's model, in the tables, and on a feed's lines.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from foretest.core.arrays import Flags, Floats, Rows
from foretest.core.errors import DataError
from foretest.core.ranks import rank_ic
from foretest.core.volatility import (
    best_multiples,
    coming_volatility,
    meets_halt,
    rival_volatility,
    situations,
    times_of_day,
)

BASIS_POINT = 1e-4
DECIMALS = 12
"""Log returns are scored to so many, so that rounding error is never taken for a direction."""
LOWEST_RATIO = 1e-6
"""A price forecast of zero or less has no logarithm. It counts as this share of the close."""
OTHER_UNITS = 5
"""No forecast of the next bar is always so many times off the last close."""
STILL = 0.01
"""Bars that never moved have no finite QLIKE. They count as this share of the rival's forecast."""

Rivals = dict[str, Floats | float]


@dataclass(frozen=True)
class Forecast:
    """What `predict` returns: one or more of these, with a row an origin and a column a step."""

    prices: Floats | None = None
    """The close predicted for each step, in the data's units."""
    p_up: Floats | None = None
    """The probability that each step's close is above the origin's close."""
    log_returns: Floats | None = None
    """From the origin's close to each step's, in the place of `prices`."""
    score: Floats | None = None
    """One value an origin: the higher, the better it will do than the others, up to the horizon."""
    volatility: Floats | None = None
    """One value an origin: the root mean square of the next `horizon` one-bar log returns."""


class Kind(ABC):
    """In each method, `close` holds the origins' closes, and `history` all of one symbol's."""

    field: ClassVar[str]
    """Of `Forecast`."""
    column: ClassVar[str]
    """Of the forecasts table."""
    line_names: ClassVar[tuple[str, ...]]
    """Of a feed."""
    noun: ClassVar[str]
    allowed: ClassVar[str]
    loss_name: ClassVar[str]
    """For messages: what it gives, what each value must be, and how it is judged."""
    relative_score: ClassVar[str]
    """The score that sets its loss against its first rival's. Below 1 is better."""
    neutral: ClassVar[float]
    """The forecast that leans neither way."""
    is_relative: ClassVar[bool] = False
    """Only its order across symbols says anything, so it is judged across them."""
    has_steps: ClassVar[bool] = True
    """If not, it has one value an origin, which stands at the horizon's step."""
    is_traded: ClassVar[bool] = True
    """If not, it takes no side, and can only size the positions that others take."""
    loophole: ClassVar[str] = ""
    """Why it is not better, if it beats its rivals but has no `strict_gain`."""
    copycat: ClassVar[str] = ""
    """A rival that it need only lead, by however little. The others rule out luck, and this one a
    forecast that adds nothing of its own to them."""

    @abstractmethod
    def is_allowed(self, values: Floats) -> Flags: ...

    @abstractmethod
    def label(self, history: Floats, origins: Rows, step: int) -> Floats:
        """What a perfect forecast would have said."""

    @abstractmethod
    def rivals(self, history: Floats, origins: Rows, step: int, base_rate: Floats) -> Rivals:
        """By name, the forecasts that take no skill. To be better, it must beat them all."""

    def rivals_in_hindsight(
        self, history: Floats, times: NDArray[np.datetime64], origins: Rows, step: int
    ) -> Rivals:
        """Any more that it must beat, which are fitted to those very origins."""
        return {}

    def can_score(self, history: Floats, origins: Rows, step: int) -> Flags:
        return np.ones(len(origins), bool)

    def loss(self, values: Floats | float, label: Floats) -> Floats:
        return (label - values) ** 2

    def relative_loss(self, ratio: Floats) -> Floats:
        """`relative_score`, from the ratio of the two summed losses."""
        return ratio

    def gain(
        self, values: Floats, rival: Floats | float, history: Floats, origins: Rows, step: int
    ) -> Floats:
        """The loss saved at each origin."""
        label = self.label(history, origins, step)
        return self.loss(rival, label) - self.loss(values, label)

    def strict_gain(self, values: Floats, history: Floats, origins: Rows, step: int) -> Floats:
        """A gain at each origin that leaves out its `loophole`. With none, it is the plain one."""
        rival, *_ = self.rivals(history, origins, step, np.full(len(origins), 0.5)).values()
        return self.gain(values, rival, history, origins, step)

    @abstractmethod
    def lean(self, values: Floats) -> Floats:
        """What a rule reads: above 0 to buy, below 0 to sell, and the further the surer."""

    @abstractmethod
    def lean_at(self, move_bps: float, probability: float) -> float:
        """A rule states each of its levels in both ways. This is the one that counts."""

    def mean(self, members: Floats, weights: Floats) -> Floats:
        """Over the first axis, along which the weights sum to 1."""
        return np.asarray((members * weights).sum(axis=0))

    def to_column(self, values: Floats, close: Floats) -> Floats:
        return values

    def from_column(self, column: Floats, close: Floats) -> Floats:
        return column

    def lines(self, values: Floats, close: Floats) -> tuple[Floats, ...]:
        return (values,)

    def __reduce__(self) -> str:
        return type(self).__name__.upper()  # there is one of each, on a worker too


class Return(Kind):
    """The log return from the origin's close to each step's."""

    field, column, line_names = "log_returns", "predicted", ("forecast", "expected_return")
    noun, allowed, loss_name = "prices", "a finite log return", "error"
    relative_score = "rmse_vs_naive"
    neutral = 0.0
    loophole = (
        "Its gain shows in log returns, but not clearly in simple ones. The log of a volatile "
        "price drifts down even when the price does not."
    )

    def is_allowed(self, values: Floats) -> Flags:
        return np.isfinite(values)

    def label(self, history: Floats, origins: Rows, step: int) -> Floats:
        return log_return(history[origins], history[origins + step])

    def rivals(self, history: Floats, origins: Rows, step: int, base_rate: Floats) -> Rivals:
        return {"the no-change forecast": 0.0}

    def relative_loss(self, ratio: Floats) -> Floats:
        return np.sqrt(ratio)

    def gain(
        self, values: Floats, rival: Floats | float, history: Floats, origins: Rows, step: int
    ) -> Floats:
        """It comes to `2 * forecast * label - forecast**2`.

        Over several steps, each bar's return is booked once, against all the forecasts open during
        it (Hodrick, 1992). The total is the same, but its variance is no longer underestimated for
        slow contrarian forecasts.
        """
        return self._booked(values, history, origins, step, log_return)

    def strict_gain(self, values: Floats, history: Floats, origins: Rows, step: int) -> Floats:
        return self._booked(values, history, origins, step, lambda start, end: end / start - 1)

    def _booked(
        self,
        values: Floats,
        history: Floats,
        origins: Rows,
        step: int,
        move: Callable[[Floats, Floats], Floats],
    ) -> Floats:
        if step == 1 or len(origins) < step:
            return values * (2 * move(history[origins], history[origins + step]) - values)
        rows, path = origins - origins[0], history[origins[0] : origins[-1] + step + 1]
        open_forecasts = np.convolve(np.bincount(rows, values), np.ones(step))
        gains = 2 * open_forecasts * move(path[:-1], path[1:])
        booked: Floats = np.add.reduceat(gains, rows) - values**2
        return booked

    def lean(self, values: Floats) -> Floats:
        return np.expm1(values)

    def lean_at(self, move_bps: float, probability: float) -> float:
        return move_bps * BASIS_POINT

    def mean(self, members: Floats, weights: Floats) -> Floats:
        """That of their prices."""
        return np.log1p(super().mean(np.expm1(members), weights))

    def to_column(self, values: Floats, close: Floats) -> Floats:
        """A price that was given as 99 comes back as 99, and not a rounding error off."""
        prices = close * np.exp(values)
        scale = 10.0 ** np.clip(DECIMALS - np.ceil(np.log10(prices)), 0, 22)
        plain = np.rint(prices * scale) / scale
        return np.where((np.abs(plain / prices - 1) < 1e-15) & (values != 0), plain, prices)

    def from_column(self, column: Floats, close: Floats) -> Floats:
        return log_return(close, column)

    def lines(self, values: Floats, close: Floats) -> tuple[Floats, ...]:
        return self.to_column(values, close), self.lean(values)


class Direction(Kind):
    """The probability that each step's close is above the origin's."""

    field, column, line_names = "p_up", "p_up", ("p_up",)
    noun, allowed, loss_name = "probabilities", "a probability from 0 to 1", "Brier score"
    relative_score = "brier_vs_base"
    neutral = 0.5
    loophole = (
        "Its Brier score is low, but it does not clearly tell rises from falls. It may know only "
        "how often the price rises, or when it stands still."
    )

    def is_allowed(self, values: Floats) -> Flags:
        return (values >= 0) & (values <= 1)

    def label(self, history: Floats, origins: Rows, step: int) -> Floats:
        return (RETURN.label(history, origins, step) > 0).astype(np.float64)

    def rivals(self, history: Floats, origins: Rows, step: int, base_rate: Floats) -> Rivals:
        """The base rate is a noisy estimate, which a constant 50% beats on a random walk."""
        return {"the training window's share of up moves": base_rate, "a coin": 0.5}

    def strict_gain(self, values: Floats, history: Floats, origins: Rows, step: int) -> Floats:
        """Each origin's part in the covariance of forecast and side, where the price moved."""
        side = np.sign(RETURN.label(history, origins, step))
        if not (moved := side != 0).any():
            return side
        lean = (values - values[moved].mean()).round(DECIMALS)
        return np.where(moved, lean * (side - side[moved].mean()), 0.0)

    def lean(self, values: Floats) -> Floats:
        # Not `values - 0.5`, by whose rounding 0.3 would lean further than 0.7.
        return np.copysign(np.maximum(values, 1 - values) - 0.5, values - 0.5)

    def lean_at(self, move_bps: float, probability: float) -> float:
        return probability - 0.5

    def mean(self, members: Floats, weights: Floats) -> Floats:
        """Members that agree on a half must not round into a signal."""
        return 0.5 + super().mean(members - 0.5, weights)


class Score(Kind):
    """Which symbols will do better than the others, up to the horizon."""

    field, column, line_names = "score", "score", ("score",)
    noun, allowed, loss_name = "scores", "a finite number", "rank IC"
    relative_score = "rank_ic"
    neutral, is_relative, has_steps = 0.0, True, False

    def is_allowed(self, values: Floats) -> Flags:
        return np.isfinite(values)

    def label(self, history: Floats, origins: Rows, step: int) -> Floats:
        return RETURN.label(history, origins, step)

    def rivals(self, history: Floats, origins: Rows, step: int, base_rate: Floats) -> Rivals:
        return {"no order": 0.0}

    def loss(self, values: Floats | float, label: Floats) -> Floats:
        """For each row of two tables, time by symbol: minus the rank IC, and 0 with no order."""
        return -np.nan_to_num(rank_ic(np.broadcast_to(values, label.shape), label))

    def lean(self, values: Floats) -> Floats:
        return values

    def lean_at(self, move_bps: float, probability: float) -> float:
        return probability - 0.5


class Volatility(Kind):
    """The root mean square of the one-bar log returns up to the horizon."""

    field, column, line_names = "volatility", "volatility", ("volatility",)
    noun, allowed, loss_name = "volatilities", "a volatility above 0", "QLIKE"
    relative_score = "qlike_vs_naive"
    neutral, has_steps, is_traded = 0.0, False, False
    copycat = "the rescaled recent volatility"

    def is_allowed(self, values: Floats) -> Flags:
        return np.isfinite(values) & (values > 0)

    def label(self, history: Floats, origins: Rows, step: int) -> Floats:
        came = coming_volatility(history, origins, step)
        if (is_still := came < 10.0**-DECIMALS).any():
            return np.where(is_still, STILL * rival_volatility(history)[origins], came)
        return came

    def rivals(self, history: Floats, origins: Rows, step: int, base_rate: Floats) -> Rivals:
        return {"the recent volatility": rival_volatility(history)[origins]}

    def rivals_in_hindsight(
        self, history: Floats, times: NDArray[np.datetime64], origins: Rows, step: int
    ) -> Rivals:
        """Where volatility never changes, the recent one is a noisy estimate that any fair guess
        beats, but none can be expected to beat the constant that proves best. Where it does change,
        merely rescaling the recent one beats both. Each is fitted to the calendar, or it would pass
        for skill to know that a night, a weekend or a busy hour is next."""
        alike = [situations(history, times, origins, step), *times_of_day(times, origins)]
        label, recent = self.label(history, origins, step), rival_volatility(history)[origins]
        return {
            "the best constant": best_multiples(label, alike),
            self.copycat: recent * best_multiples(label / recent, alike),
        }

    def can_score(self, history: Floats, origins: Rows, step: int) -> Flags:
        """That a halt will go on is easy to foresee, and says nothing of risk."""
        return ~meets_halt(history, origins, step)

    def loss(self, values: Floats | float, label: Floats) -> Floats:
        """QLIKE. The true variance minimises it, however noisy the label is (Patton, 2011)."""
        ratio = (label / values) ** 2
        return np.asarray(ratio - np.log(ratio) - 1).round(DECIMALS)

    def lean(self, values: Floats) -> Floats:
        return 0 * values

    def lean_at(self, move_bps: float, probability: float) -> float:
        return np.inf

    def mean(self, members: Floats, weights: Floats) -> Floats:
        """That of their variances, which is unbiased if each of them is."""
        return np.sqrt(super().mean(members**2, weights))


RETURN, DIRECTION, SCORE, VOLATILITY = Return(), Direction(), Score(), Volatility()
KINDS: tuple[Kind, ...] = (RETURN, DIRECTION, SCORE, VOLATILITY)

Views = Mapping[Kind, Floats]
"""What a forecaster said of one symbol, with a row an origin and a column a step."""


def leading(kinds: Iterable[Kind]) -> Kind:
    """A forecaster that gives several kinds is judged and traded by this one."""
    return min(kinds, key=KINDS.index, default=KINDS[0])


def leading_kind(table: Mapping[str, ArrayLike]) -> Kind:
    """That kind, from one forecaster's rows of the forecasts table."""
    columns = {kind: np.asarray(table[kind.column], dtype=float) for kind in KINDS}
    return leading(kind for kind in KINDS if not np.isnan(columns[kind]).all())


def leading_column(table: Mapping[str, ArrayLike]) -> tuple[Kind, Floats]:
    """That kind and its values."""
    kind = leading_kind(table)
    column, close = (np.asarray(table[name], dtype=float) for name in (kind.column, "close"))
    return kind, kind.from_column(column, close)


@dataclass(frozen=True)
class SymbolForecasts:
    """A symbol's forecasts over all folds: all that a strategy may see of them."""

    first: int
    """The row, among the symbol's bars, of the first origin. Every later bar is one too."""
    horizon: int
    views: Views
    interval: tuple[Floats, Floats] | None = None
    """The lowest and the highest price that is expected, if returns are forecast."""


Forecasts = Mapping[str, SymbolForecasts]
"""Those of one forecaster, by symbol."""


def log_return(start: Floats, end: Floats) -> Floats:
    returns: Floats = np.log(np.maximum(end / start, LOWEST_RATIO))
    return returns.round(DECIMALS)


def check_units(predicted: Floats, close: Floats, advice: str = "") -> None:
    """Tell prices from the other positive numbers that outside code may give by mistake."""
    predicted, close = predicted[given := ~np.isnan(predicted)], close[given]
    if len(close) and (np.abs(np.log(predicted / close)) > np.log(OTHER_UNITS)).all():
        raise DataError(
            f"it predicts {predicted[0]:g} when the close is {close[0]:g}, and is as far off "
            "throughout. Give prices in the data's units, not scaled values or returns." + advice
        )


def check_volatility_units(by_symbol: Iterable[tuple[Floats, Floats]]) -> None:
    """From each symbol's forecasts, which are of its last bars, and all its closes. They are
    refused if for most symbols they are far from both the recent and the overall volatility."""
    levels = []
    for forecasts, close in by_symbol:
        origins = np.arange(len(close))[-len(forecasts) :]
        if (given := ~np.isnan(forecasts) & ~meets_halt(close, origins, 0)).any():
            recent = np.median(rival_volatility(close)[origins[given]])
            overall = np.sqrt(np.mean(np.diff(np.log(close)) ** 2))
            levels.append((np.median(forecasts[given]), recent, overall))
    usual, *of_bars = np.reshape(levels, (-1, 3)).T
    is_high = usual > OTHER_UNITS * np.maximum(*of_bars)
    is_low = usual * OTHER_UNITS < np.minimum(*of_bars)
    mistakes = {
        "not annualised, in percent, or in the units of the price": is_high,
        "not its square, the variance": is_low,
    }
    for mistake, is_wrong in mistakes.items():
        if is_wrong.sum() > len(levels) / 2:
            usual, recent, _ = levels[is_wrong.argmax()]
            raise DataError(
                f"it forecasts a volatility of about {usual:.3g}, where that of the bars is about "
                f"{recent:.3g}. Give the root mean square of one bar's log return: {mistake}."
            )


def score_lifetime(horizon: int) -> int:
    """For how many bars a score stands if none follows. A month may have more than 21."""
    return int(1.2 * horizon)
