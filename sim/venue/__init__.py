"""What a replay is given: bars, terms and forecasts as arrays, which a batch of replays shares."""
