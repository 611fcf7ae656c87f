"""Whole studies whose right verdict is known: of noise, and of a planted autocorrelation."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from synthetic import ar1_returns, bars_from_returns

import foretest

TRAIN = 500
WINDOWS = (3, 5, 10, 20, 50, 100, 200, 350, 500, 5000)
RULES = (
    {"rule": "threshold"},
    {"rule": "threshold", "short": True},
    {"rule": "proportional", "short": True, "full_size_bps": 0.3, "band": 0.1},
)


class Reversion(foretest.Forecaster):
    """Expects a faint move towards a moving average: 0.1 bps for each usual distance from it."""

    trusted: ClassVar[bool] = True
    window: int = 20
    sign: int = 1
    """At -1, it follows the trend instead."""
    classifier: bool = False

    def predict(self, bars, origins):
        level = np.log(bars["close"])
        distance = level.rolling(self.window, min_periods=1).mean() - level
        usual = 0.01 * np.sqrt(np.minimum(self.window, origins + 1) / 3)
        lean = np.outer(self.sign * distance.to_numpy()[origins] / usual, np.ones(self.horizon))
        if self.classifier:
            return foretest.Forecast(p_up=0.5 + 0.01 * np.tanh(lean / 2))
        return bars["close"].to_numpy()[origins, None] * np.exp(1e-5 * lean)


@dataclass(frozen=True)
class Noise:
    """A study of moving averages on a random walk with volatility clustering.

    Trading is free and the forecasts are faint, so being wrong costs next to nothing: luck passes
    most easily then.
    """

    bars: int = 1000
    drift: float = 0.0005
    """Of the walks that are traded. Buy-and-hold then has a Sharpe ratio of about 0.9."""
    horizon: int = 1
    symbols: int = 1
    tails: float = 5
    """The degrees of freedom of the shocks."""
    classifier: bool = False
    windows: tuple[int, ...] = WINDOWS
    signs: tuple[int, ...] = (1, -1)
    rules: tuple[dict, ...] = RULES
    """The walks take them in turn."""

    def has_edge(self, seed):
        scores = self._scores(seed, self.drift, {"rule": self.rules[seed % len(self.rules)]})
        return any(scores.backtests["verdict"] == "edge")

    def has_better(self, seed):
        scores = self._scores(seed, 0.0, {"buy_and_hold": {"rule": "buy_and_hold"}})
        return "better" in {*scores.forecasts["verdict"], *scores.forecasters["verdict"]}

    def _scores(self, seed, drift, strategies):
        returns = drift + clustered_returns(TRAIN + self.bars, seed, self.symbols, self.tails)
        grid = {"window": list(self.windows), "sign": list(self.signs)}
        model = {"model": Reversion, "classifier": self.classifier, "grid": grid}
        return scores_of(
            data={f"S{i}": bars_from_returns(column) for i, column in enumerate(returns.T)},
            horizon=self.horizon,
            walk_forward={"train": TRAIN, "test": self.bars},
            forecasters={"average": model},
            strategies=strategies,
            broker={"commission_bps": 0, "slippage_bps": 0},
            seed=seed,
        )


class Steady(foretest.Forecaster):
    """A volatility that never changes: the one given, or else that of the training bars."""

    trusted: ClassVar[bool] = True
    level: float | None = None

    def fit(self, past):
        self.seen = np.log(past["close"]).diff().std()

    def predict(self, bars, origins):
        return foretest.Forecast(volatility=np.full(len(origins), self.level or self.seen))


@dataclass(frozen=True)
class Risk:
    """A study of volatility."""

    horizon: int = 5
    bars: int = 1000
    symbols: int = 1
    tails: float | None = None
    """The degrees of freedom of the shocks, unless they are normal."""

    def has_better(self, seed):
        """Where it is always 1%. One forecaster is told so, which is the hardest case."""
        rng, shape = np.random.default_rng([seed, 7]), (TRAIN + self.bars, self.symbols)
        shocks = rng.standard_normal(shape)
        if self.tails:
            shocks *= np.sqrt((self.tails - 2) / rng.chisquare(self.tails, shape))
        models = {"told": {"model": Steady, "level": 0.01}, "learned": Steady, "har": "har"}
        scores = self._scores((0.01 * shocks).clip(-0.4, 0.4), models)
        return "better" in {*scores.forecasts["verdict"], *scores.forecasters["verdict"]}

    def finds_clusters(self, seed):
        scores = self._scores(clustered_returns(TRAIN + self.bars, seed), {"garch": "garch"})
        return scores.forecasters.set_index("forecaster").loc["garch", "verdict"] == "better"

    def _scores(self, returns, models):
        closes = {f"S{i}": bars_from_returns(each)[["close"]] for i, each in enumerate(returns.T)}
        return scores_of(
            data=closes,
            horizon=self.horizon,
            walk_forward={"train": TRAIN, "test": TRAIN},
            forecasters=models,
        )


def clustered_returns(count, seed, symbols=1, tails=5):
    """GARCH(1, 1) with t shocks and 1% volatility: a column a symbol, correlated 0.8."""
    rng = np.random.default_rng([seed, 2])
    common = np.sqrt(0.8) * rng.standard_normal((count, 1))
    shocks = common + np.sqrt(0.2) * rng.standard_normal((count, symbols))
    shocks *= np.sqrt((tails - 2) / rng.chisquare(tails, (count, 1)))
    variance = np.full(symbols, 1e-4)
    for bar in range(count):
        shocks[bar] *= np.sqrt(variance)
        variance = 2e-6 + 0.1 * shocks[bar] ** 2 + 0.88 * variance
    return shocks.clip(-0.4, 0.4)  # a wilder bar would be refused as an unadjusted split


def finds_planted_signal(seed):
    """Whether `arima` is better, and has an edge, on 4,000 bars of AR(1) returns at 0.2."""
    scores = scores_of(
        data={"AR": bars_from_returns(ar1_returns(4000, 0.2, seed=seed))},
        forecasters={"arima": {"model": "arima"}},
        seed=seed,
    )
    forecast = scores.forecasts.set_index("forecaster").loc["arima", "verdict"]
    backtest = scores.backtests.set_index("forecaster").loc["arima", "verdict"]
    return forecast == "better", backtest == "edge"


def scores_of(**config):
    return foretest.run(config, save=False, cache=False, jobs=1).scores
