"""A model's prices in USD, and its window, from the table that comes with genai-prices."""

import json
import threading
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import NamedTuple

from githarness.llm.routing import Model
from githarness.state.store import write_atomically


class Rates(NamedTuple):
    """USD per million tokens."""

    fresh: float
    cached: float
    output: float
    written: float  # to the cache


class _Listing(NamedTuple):
    rates: Rates | None = None
    window: int | None = None


# Kept here because genai-prices charges DeepSeek's peak rates at weekends too.
_DEEPSEEK_PEAK = {
    "deepseek-flash": Rates(0.30, 0.006, 1.20, 0.30),
    "deepseek-v4-flash": Rates(0.30, 0.006, 1.20, 0.30),
    "deepseek-v4-pro": Rates(1.32, 0.044, 3.96, 1.32),
}
_PEAK_HOURS = (1, 2, 3, 6, 7, 8, 9)
_FLAT_UP_TO = 100_000  # longer prompts may fall in a dearer tier
_cache_lock = threading.Lock()


def price(
    model: Model, input_tokens: int, output_tokens: int, cached: int = 0, written: int = 0
) -> float | None:
    """None when the price is unknown. The tokens read from the cache and written to it are part of the input."""
    cached = min(cached, input_tokens)
    written = min(written, input_tokens - cached)
    return _price_at(
        datetime.now(UTC), model, input_tokens - cached - written, cached, output_tokens, written
    )


def highest_price(model: Model, input_tokens: int, output_tokens: int) -> float | None:
    """What a call costs if all its input is written to the cache, and it ends in a dearer hour."""
    now = datetime.now(UTC)
    times = (now, now + timedelta(hours=1)) if model.name in _DEEPSEEK_PEAK else (now,)
    prices = [_price_at(time, model, 0, 0, output_tokens, input_tokens) for time in times]
    return max(prices, key=lambda usd: usd or 0.0)


def _price_at(
    time: datetime, model: Model, fresh: int, cached: int, output: int, written: int
) -> float | None:
    if model.is_local:
        return 0.0
    rates = _rates(model, fresh + cached + written, time)
    if rates is None:
        return None
    return (
        fresh * rates.fresh + cached * rates.cached + output * rates.output + written * rates.written
    ) / 1e6


def listed_window(model: Model) -> int | None:
    """None unless the vendor names its models: a deployment or a server of one's own may differ from its name."""
    if not (model.provider.price_list and model.provider.strong_model) or model.name in _DEEPSEEK_PEAK:
        return None
    return _listing(model, datetime.now(UTC)).window


def _rates(model: Model, input_tokens: int, now: datetime) -> Rates | None:
    if model.provider.hosting in ("user", "program"):
        return None
    if model.provider.price_list in ("deepseek", None) and (peak := _DEEPSEEK_PEAK.get(model.name)):
        is_peak = now.weekday() < 5 and now.hour in _PEAK_HOURS
        return peak if is_peak else Rates(*(rate / 2 for rate in peak))
    if input_tokens > _FLAT_UP_TO:
        return _look_up(model.provider.price_list, model.name, input_tokens).rates
    return _listing(model, now).rates


def _listing(model: Model, now: datetime) -> _Listing:
    with _cache_lock:
        return _cached_listing(model.provider.price_list, model.name, now.date().isoformat())


@cache
def _cached_listing(price_list: str | None, name: str, day: str) -> _Listing:
    """Loading genai-prices is slow, so its answer is kept on disk for the day."""
    from platformdirs import user_data_path

    path = user_data_path("githarness", appauthor=False) / "rates-2.json"
    key = f"{price_list}:{name}"
    known = {}
    with suppress(OSError, ValueError, KeyError, TypeError):
        known = dict(json.loads(path.read_bytes())[day])
        rates, window = known[key]
        return _Listing(Rates(*map(float, rates)) if rates else None, int(window) if window else None)
    listing = _look_up(price_list, name, _FLAT_UP_TO)
    with suppress(OSError):
        write_atomically(path, json.dumps({day: known | {key: listing}}).encode())
    return listing


def _look_up(price_list: str | None, name: str, size: int) -> _Listing:
    from genai_prices import Usage, calc_price

    usages = (
        Usage(input_tokens=size, output_tokens=size),
        Usage(input_tokens=size, cache_read_tokens=size),
        Usage(input_tokens=size, cache_write_tokens=size),
    )
    try:
        fresh, cached, written = (calc_price(usage, name, provider_id=price_list) for usage in usages)
    except LookupError:
        return _Listing()
    totals = (
        fresh.input_price,
        cached.input_price,
        fresh.output_price,
        max(written.input_price, fresh.input_price),
    )
    has_price = fresh.total_price or name.endswith(":free")
    rates = Rates(*(float(total) / size * 1e6 for total in totals)) if has_price else None
    return _Listing(rates, fresh.model.context_window)
