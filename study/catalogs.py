"""Where a config's models and rules are looked up."""

from foretest.core.plugins import Catalog
from foretest.forecasters.registry import MODELS
from foretest.strategies.registry import RULES

MODEL_CATALOG = Catalog("model", MODELS, "foretest.forecasters")
RULE_CATALOG = Catalog("rule", RULES, "foretest.strategies")
