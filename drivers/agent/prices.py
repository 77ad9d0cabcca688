"""What a reply costs: by the user's own prices, or else by the list that comes with `genai-prices`.

Costs are recorded and added up as whole billionths of a US dollar, so that every sum is exact.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache, lru_cache
from typing import TYPE_CHECKING

from enactor.engine.errors import BadInput
from enactor.nets.agent.messages import Usage

if TYPE_CHECKING:
    from genai_prices.data_snapshot import DataSnapshot
    from genai_prices.types import ModelInfo

Amount = Decimal | int | float | str
"""US dollars."""

NANO = 10**9
MAX_DOLLARS = 10**9
MAX_TOKENS = 10**10
"""No real reply has more. A count beyond it could overflow a sum in the store."""

_NEVER_LISTED = ("scripted", "ollama")
"""The list is slow to load, and these providers are known not to be in it."""


def checked_amount(name: str, amount: object) -> Decimal:
    """Raises BadInput unless it is a number of dollars, zero or more."""
    with suppress(ArithmeticError):
        if isinstance(amount, Amount) and 0 <= (exact := Decimal(str(amount))) <= MAX_DOLLARS:
            return exact
    raise BadInput(f"{name} must be a number of US dollars, such as 0.25, not {amount!r:.80}.")


def dollars(nano_usd: int) -> Decimal:
    """With two decimal places, or as many as it needs."""
    whole, fraction = divmod(nano_usd, NANO)
    return Decimal(f"{whole}.{f'{fraction:09}'.rstrip('0'):0<2}")


def is_plausible(usage: Usage) -> bool:
    return all(0 <= tokens <= MAX_TOKENS for tokens in vars(usage).values())


@dataclass(frozen=True, init=False)
class Price:
    """US dollars for a million tokens. Reading or writing the cache costs the same as other input, unless given."""

    input: Decimal
    output: Decimal
    cache_read: Decimal
    cache_write: Decimal

    def __init__(
        self, input: Amount, output: Amount, *, cache_read: Amount | None = None, cache_write: Amount | None = None
    ) -> None:
        cached = {"cache_read": cache_read, "cache_write": cache_write}
        rates = {"input": input, "output": output} | {name: input if it is None else it for name, it in cached.items()}
        vars(self).update({name: checked_amount(f"A price's {name}", rate) for name, rate in rates.items()})


class Prices:
    """The user's prices by model name, with the list behind them."""

    def __init__(self, own: Mapping[str, Price] | None = None) -> None:
        if not isinstance(own, Mapping | None) or not all(
            isinstance(name, str) and isinstance(price, Price) for name, price in (own or {}).items()
        ):
            example = '{"ollama:llama3.1": Price(input=0, output=0)}'
            raise BadInput(f"prices gives each model's name a Price, as in {example}, not {own!r:.80}.")
        self._own = dict(own or {})

    def over(self, inherited: "Prices") -> "Prices":
        return Prices(inherited._own | self._own) if inherited._own else self

    def must_load_list(self, model: str) -> bool:
        """Whether pricing this model would now wait for `price_list`."""
        return not (price_list.cache_info().currsize or model in self._own or model.startswith(_NEVER_LISTED))

    def cost(self, model: str, usage: Usage | None, url: str | None = None) -> int | None:
        """In billionths of a dollar, or None if it cannot be known. `url` is where the model is served."""
        if (price := self._own.get(model)) is None:
            return listed_cost(model, usage, url=url)
        if not any(vars(price).values()):
            return 0
        if not (usage and _is_reported(usage)):
            return None
        fresh = max(usage.input_tokens - usage.cached_tokens - usage.cache_write_tokens, 0)
        cached = usage.cached_tokens * price.cache_read + usage.cache_write_tokens * price.cache_write
        return round((fresh * price.input + cached + usage.output_tokens * price.output) * (NANO // 10**6))

    def first_cost(self, names: Sequence[str], usage: Usage | None) -> int | None:
        """By the first of one model's names that has a price. The user's own prices come before the list."""
        own = [name for name in names if name in self._own]
        return next((cost for name in own or names if (cost := self.cost(name, usage)) is not None), None)

    def output_rate(self, model: str, url: str | None = None) -> float | None:
        """About what one more token of a reply costs, in the same unit. None if the model has no known price."""
        few, more = (self.cost(model, Usage(output_tokens=tokens), url) for tokens in (1000, 2000))
        return None if few is None or more is None else (more - few) / 1000


def no_price(model: str) -> str:
    return (
        f"{model} has no known price, so max_cost cannot limit it. Give one, in dollars for a million tokens, as in "
        f"prices={{{model!r}: Price(input=1, output=5)}}, or leave out max_cost."
    )


def no_tokens(model: str) -> str:
    return f"{model} did not report its tokens, so max_cost cannot limit it. Use another model, or leave out max_cost."


def listed_cost(model: str, usage: Usage | None, *, url: str | None = None, at: datetime | None = None) -> int | None:
    """By the list price at that time, by default now."""
    if not (usage and _is_reported(usage) and (listed := _find(model, url))):
        return None
    import genai_prices

    price = listed.get_prices(at or datetime.now(UTC))
    if price.input_mtok is None and price.output_mtok is None:  # It is sold by some other unit, or by subscription.
        return 0 if model.endswith(":free") else None
    counts = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_reasoning_tokens=min(usage.reasoning_tokens, usage.output_tokens),
    )
    try:
        return round(price.calc_price(counts)["total_price"] * NANO)
    except ValueError:  # The counts contradict each other.
        return None


@cache
def price_list() -> "DataSnapshot":
    """The bundled data, even if the program has `genai-prices` download newer data for itself."""
    from genai_prices import data, data_snapshot

    return data_snapshot.DataSnapshot(providers=data.providers, from_auto_update=False)


@lru_cache(maxsize=1024)
def _find(model: str, url: str | None) -> "ModelInfo | None":
    """A known host says who sells the model, whichever vendor's protocol it speaks. Otherwise the name does."""
    provider, _, name = model.partition(":") if ":" in model else ("", "", model)
    if provider in _NEVER_LISTED:
        return None
    for provider_id, api_url in [*([(None, url)] if url else []), (provider or None, None)]:
        with suppress(LookupError):
            return price_list().find_provider_model(name, None, provider_id, api_url)[1]
    return None


def _is_reported(usage: Usage) -> bool:
    """Some clients give zeros where the server gave no counts."""
    return bool(usage.input_tokens or usage.output_tokens) and is_plausible(usage)
