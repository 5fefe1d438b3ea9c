import sys
from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price

from githarness.llm import prices
from githarness.llm.providers import PROVIDERS
from githarness.llm.routing import Model


@pytest.fixture(autouse=True)
def fresh_process():
    prices._cached_listing.cache_clear()


def model(name, provider="compatible", **fields):
    return Model(name, PROVIDERS[provider], "", **fields)


@pytest.mark.parametrize(
    "provider", [each for each in PROVIDERS.values() if each.strong_model and each.price_list]
)
def test_every_default_model_has_a_price(provider):
    for name in (provider.strong_model, provider.fast_model):
        assert prices.price(model(name, provider.name), 1000, 1000) > 0


@pytest.mark.parametrize("name", list(prices._DEEPSEEK_PEAK))
def test_deepseek_agrees_with_genai_prices_on_weekdays_and_is_off_peak_at_weekends(name):
    for hour in range(24):
        friday, saturday = (datetime(2026, 12, day, hour, 30, tzinfo=UTC) for day in (4, 5))
        usage = Usage(input_tokens=2_000_000, cache_read_tokens=1_000_000, output_tokens=1_000_000)
        listed = calc_price(usage, name, provider_id="deepseek", genai_request_timestamp=friday)
        assert sum(prices._rates(model(name), 1, friday)[:3]) == pytest.approx(float(listed.total_price))
        assert prices._rates(model(name), 1, saturday).output == prices._DEEPSEEK_PEAK[name].output / 2


@pytest.mark.parametrize("size", [5000, 400_000])
def test_cached_tokens_and_long_prompts_cost_what_is_listed(size):
    usage = Usage(input_tokens=size, cache_read_tokens=2000, output_tokens=700)
    listed = float(calc_price(usage, "gemini-2.5-pro", provider_id="google").total_price)
    assert prices.price(model("gemini-2.5-pro", "gemini"), size, 700, 2000) == pytest.approx(listed)


def test_a_local_model_is_free_whatever_its_name():
    assert prices.price(model("deepseek-flash", is_local=True), 9, 9) == 0


@pytest.mark.parametrize(("name", "cost"), [("gpt-4o", pytest.approx(0.0125)), ("never-heard-of", None)])
def test_the_next_run_needs_no_price_list(monkeypatch, name, cost):
    assert prices.price(model(name), 1000, 1000) == cost
    prices._cached_listing.cache_clear()
    monkeypatch.setitem(sys.modules, "genai_prices", None)
    assert prices.price(model(name), 1000, 1000) == cost


def test_the_highest_price_covers_a_cache_write_and_the_next_hour(monkeypatch):
    class BeforeThePeak(datetime):
        @classmethod
        def now(cls, zone):
            return datetime(2026, 12, 4, 0, 59, tzinfo=zone)

    monkeypatch.setattr(prices, "datetime", BeforeThePeak)
    for name, factor in [("deepseek-flash", 2), ("claude-haiku-4-5", 1.25), ("gpt-4o", 1)]:
        usual = prices.price(model(name), 1000, 0)
        assert prices.highest_price(model(name), 1000, 0) == pytest.approx(usual * factor)
