"""JSON that any reader accepts: what is undefined is null, and times are ISO 8601."""

import json
import math
from datetime import date
from typing import Any


def to_json(content: Any) -> str:
    """Strict JSON, in which what is undefined is null."""
    return json.dumps(_finite(content), indent=1, allow_nan=False, default=_as_text) + "\n"


def _as_text(value: Any) -> str:
    return value.isoformat() if isinstance(value, date) else str(value)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
