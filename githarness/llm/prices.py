"""What a call costs, in USD, from data on this machine."""

import json
import threading
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from typing import NamedTuple

from githarness.llm.routing import Model
from githarness.state.store import write_atomically


class Rates(NamedTuple):
    """USD per million tokens."""

    fresh: float
    cached: float
    output: float


# Kept here because genai-prices charges DeepSeek's peak rates at weekends too.
_DEEPSEEK_PEAK = {
    "deepseek-flash": Rates(0.30, 0.006, 1.20),
    "deepseek-v4-flash": Rates(0.30, 0.006, 1.20),
    "deepseek-v4-pro": Rates(1.32, 0.044, 3.96),
}
_PEAK_HOURS = (1, 2, 3, 6, 7, 8, 9)
_FLAT_UP_TO = 100_000  # longer prompts may fall in a dearer tier
_cache_lock = threading.Lock()


def price(model: Model, input_tokens: int, output_tokens: int, cached_tokens: int = 0) -> float | None:
    """None when the price is unknown. `cached_tokens` is a part of `input_tokens`."""
    if model.is_local:
        return 0.0
    rates = _rates(model, input_tokens, datetime.now(UTC))
    if rates is None:
        return None
    cached = min(cached_tokens, input_tokens)
    return (
        (input_tokens - cached) * rates.fresh + cached * rates.cached + output_tokens * rates.output
    ) / 1e6


def _rates(model: Model, input_tokens: int, now: datetime) -> Rates | None:
    if model.provider.hosting in ("user", "program"):
        return None
    if model.provider.price_list in ("deepseek", None) and (peak := _DEEPSEEK_PEAK.get(model.name)):
        is_peak = now.weekday() < 5 and now.hour in _PEAK_HOURS
        return peak if is_peak else Rates(*(rate / 2 for rate in peak))
    if input_tokens > _FLAT_UP_TO:
        return _look_up(model.provider.price_list, model.name, input_tokens)
    with _cache_lock:
        return _cached_rates(model.provider.price_list, model.name, now.date().isoformat())


@cache
def _cached_rates(price_list: str | None, name: str, day: str) -> Rates | None:
    """Loading genai-prices is slow, so its answer is kept on disk for the day."""
    from platformdirs import user_data_path

    path = user_data_path("githarness", appauthor=False) / "rates-1.json"
    key = f"{price_list}:{name}"
    known = {}
    with suppress(OSError, ValueError, KeyError, TypeError):
        known = dict(json.loads(path.read_bytes())[day])
        return None if known[key] is None else Rates(*map(float, known[key]))
    rates = _look_up(price_list, name, _FLAT_UP_TO)
    with suppress(OSError):
        write_atomically(path, json.dumps({day: known | {key: rates}}).encode())
    return rates


def _look_up(price_list: str | None, name: str, size: int) -> Rates | None:
    from genai_prices import Usage, calc_price

    try:
        fresh = calc_price(Usage(input_tokens=size, output_tokens=size), name, provider_id=price_list)
        cached = calc_price(Usage(input_tokens=size, cache_read_tokens=size), name, provider_id=price_list)
    except LookupError:
        return None
    if not fresh.total_price and not name.endswith(":free"):
        return None  # listed without a price
    totals = (fresh.input_price, cached.input_price, fresh.output_price)
    return Rates(*(float(total) / size * 1e6 for total in totals))
