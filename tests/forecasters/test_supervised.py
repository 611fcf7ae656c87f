import numpy as np
import pandas as pd
import pytest
from fitted import in_prices, prices_of
from pydantic import ValidationError
from synthetic import random_walk

from foretest.core.errors import DataError
from foretest.core.volatility import trailing_volatility
from foretest.forecasters.base import FitLog
from foretest.forecasters.supervised.base import Regressor

EVERY_INPUT = {
    "inputs": ["ohlcv", "indicators"],
    "extra_columns": "mood",
    "other_symbols": "OTHER",
}
RECIPES = [{}, {"target": "price"}, {"indicator_set": "paper"}]


class Keeper(Regressor):
    """Keeps what it was given to learn from."""

    def learn(self, split):
        self.split = split
        return FitLog(notes=split.notes)

    def predict(self, bars, origins):
        return self.forecast(bars, origins, np.zeros((len(origins), self.horizon)))


def fitted(bars, **settings):
    model = Keeper(**settings)
    model.fit(bars)
    return model


def with_extras(count, seed=0):
    """The other symbol lists late, and the extra column has gaps."""
    other = random_walk(count, seed=seed + 100).close.iloc[40:]
    mood = np.random.default_rng(seed).standard_normal(count)
    return random_walk(count, seed=seed).assign(OTHER=other, mood=np.where(mood > 1, np.nan, mood))


def test_labels_are_log_returns_over_volatility_and_the_root_of_the_step():
    bars = random_walk(200)
    samples = fitted(bars, horizon=3).split.everything
    close, origin = bars.close.to_numpy(), bars.index.get_loc(samples.times[7])
    moves = np.log(close[origin + 1 : origin + 4] / close[origin])
    expected = moves / trailing_volatility(close)[origin] / np.sqrt([1, 2, 3])
    np.testing.assert_allclose(samples.targets[7], expected, rtol=1e-6)
    assert samples.up[7].tolist() == (moves > 0).tolist()
    assert samples.label_times[-1] == bars.index[-1]


@pytest.mark.parametrize("target", ["returns", "price"])
def test_labels_decode_to_the_closes_that_followed(target):
    bars = random_walk(200)
    model = fitted(bars, horizon=2, target=target)
    samples = model.split.everything
    prices = in_prices(
        model.forecast(bars, samples.ends, samples.targets), bars, samples.ends
    ).prices
    np.testing.assert_allclose(prices, bars.close.to_numpy()[samples.ends[:, None] + [1, 2]], 1e-6)


@pytest.mark.parametrize("target", ["returns", "price"])
def test_wild_outputs_still_give_finite_positive_prices(target):
    bars = random_walk(200)
    origins, outputs = np.array([5, 9]), np.array([[-1e30], [1e30]])
    forecast = fitted(bars, target=target).forecast(bars, origins, outputs)
    prices = in_prices(forecast, bars, origins).prices
    assert np.isfinite(prices).all()
    assert (prices > 0).all()


def test_the_price_recipe_reads_min_max_scaled_closes_oldest_first():
    bars = random_walk(100)
    close = bars.close.to_numpy()
    low, high = close[1:].min(), close[1:].max()
    window = fitted(bars, target="price", window=4).windows(bars, np.array([50])).flat()
    np.testing.assert_allclose(window[0], (close[47:51] - low) / (high - low), atol=1e-6)


def test_the_papers_indicators_span_minus_one_to_one():
    bars = random_walk(200)
    model = fitted(bars, inputs="indicators", indicator_set="paper", window=1)
    table = model.windows(bars, np.arange(12, 200)).flat()
    np.testing.assert_allclose([table.min(axis=0), table.max(axis=0)], [[-1] * 12, [1] * 12], 1e-6)


@pytest.mark.parametrize("recipe", RECIPES)
def test_later_bars_change_no_window(recipe):
    bars = with_extras(260)
    altered = pd.concat([bars.iloc[:231], with_extras(260, seed=1).iloc[231:]])
    model, origins = fitted(bars.iloc[:200], **EVERY_INPUT, **recipe), np.array([200, 230, 231])
    before, after = (model.windows(frame, origins).gather() for frame in (bars, altered))
    assert before.shape == (3, 20, 5 + 12 + 1 + 1)
    np.testing.assert_array_equal(before[:2], after[:2])
    assert (before[2] != after[2]).any()


@pytest.mark.parametrize("recipe", RECIPES)
def test_prediction_reads_what_training_read(recipe):
    bars = with_extras(260)
    model = fitted(bars.iloc[:200], **EVERY_INPUT, **recipe)
    samples = model.split.everything
    assert np.isfinite(samples.gather()).all()
    np.testing.assert_array_equal(model.windows(bars, samples.ends).gather(), samples.gather())


@pytest.mark.parametrize("validation", [0.25, 50])
def test_validation_is_the_latest_bars_and_shares_no_label_with_training(validation):
    bars = random_walk(200)
    split = fitted(bars, horizon=5, validation=validation).split
    assert split.validation.ends.tolist() == list(range(150, 195))
    assert split.train.ends.tolist() == list(range(20, 145))
    assert split.everything.ends.tolist() == list(range(20, 195))


def test_without_validation_everything_trains():
    split = fitted(random_walk(100), validation=0).split
    assert (len(split.train), len(split.validation)) == (79, 0)


def test_pooled_symbols_are_cut_at_one_time_and_keep_their_own_windows():
    pasts = {"OLD": random_walk(300), "NEW": 50 * random_walk(300, seed=1).iloc[150:]}
    model = Keeper(pooled=True, horizon=2, validation=60)
    model.fit_pooled(pasts)
    split = model.split
    assert split.train.label_times.max() < split.validation.times.min() == pasts["OLD"].index[240]
    assert len(split.validation) == 2 * 58
    alone = [fitted(past, horizon=2).split.everything for past in pasts.values()]
    order = np.argsort(np.concatenate([samples.times for samples in alone]), kind="stable")
    windows = np.concatenate([samples.gather() for samples in alone])
    # Alone each has its own scale, and pooled they share one.
    is_new = np.repeat([False, True], list(map(len, alone)))[order]
    for rows in (is_new, ~is_new):
        pooled, own = split.everything.gather()[rows].ravel(), windows[order][rows].ravel()
        np.testing.assert_allclose(pooled, np.polyval(np.polyfit(own, pooled, 1), own), atol=1e-5)


def test_chunks_cover_every_window_once():
    samples = fitted(random_walk(100)).split.everything
    pieces = [samples.flat(rows) for rows in samples.chunks(7)]
    np.testing.assert_array_equal(np.concatenate(pieces), samples.flat())


def test_an_input_unknown_in_training_is_noted_and_stays_ignored():
    bars = random_walk(200)
    model = Keeper(inputs="ohlcv")
    (note,) = model.fit(bars.iloc[:150].assign(volume=np.nan)).notes
    assert '"volume"' in note
    assert not model.windows(bars, np.array([199])).gather()[..., 4].any()


@pytest.mark.parametrize("target", ["returns", "price"])
def test_flat_prices_forecast_themselves(target):
    bars = random_walk(100) * 0 + 7.1
    model = fitted(bars, inputs=["ohlcv", "indicators"], target=target)
    assert prices_of(model, bars, np.array([99])).tolist() == [[7.1]]


@pytest.mark.parametrize(
    ("count", "settings", "message"),
    [
        (1, {}, "Raise walk_forward.train, or lower window"),
        (30, {}, "30 training bars leave 3 samples after a window of 20"),
        (100, {"validation": 500}, "lower window or validation"),
        (100, {"validation": 5, "horizon": 5}, "validation holds out 5 bars"),
        (100, {"extra_columns": "mod"}, 'no column "mod". Did you mean "mood"?'),
    ],
)
def test_unusable_data_names_the_setting(count, settings, message):
    with pytest.raises(DataError, match=message):
        fitted(with_extras(count), **settings)


def test_a_model_must_read_something():
    with pytest.raises(ValidationError, match="would read nothing"):
        Keeper(inputs=[])
