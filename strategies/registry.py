"""The built-in rules by name. Each is imported only when a study uses it."""

RULES = {
    "threshold": "foretest.strategies.threshold:Threshold",
    "proportional": "foretest.strategies.proportional:Proportional",
    "top_k": "foretest.strategies.top_k:TopK",
    "buy_and_hold": "foretest.strategies.buy_and_hold:BuyAndHold",
}
