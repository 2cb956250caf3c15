"""Claude Code's figures: what a turn has spent, and the limits of the account's plan."""

from ...model.events import RateLimit
from ...model.json_values import Json, amount, count, obj, objs, plain, seconds_at, string
from ..driver import Driver

API_INPUT = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_INPUT = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


class Totals:
    """Claude's totals run on over turns and resumes, so a turn's figures are the difference."""

    def __init__(self, *, resumed: bool) -> None:
        self._latest: Json | None = None if resumed else {"total_cost_usd": 0, "model_usage": {}}
        self._before_turn = self._latest
        self._turn: object = None

    def start_from(self, session: Json) -> None:
        self._latest = self._latest or session or None

    def account(self, driver: Driver, result: Json) -> None:
        """A turn with helpers in the background has several results, and each gives the turn's totals so far."""
        if driver.turn is not self._turn:
            self._turn, self._before_turn = driver.turn, self._latest
        before, now, total = self._before_turn, obj(result, "modelUsage"), amount(result, "total_cost_usd")
        self._latest = {"total_cost_usd": total, "model_usage": now}

        def grown(model: str, *keys: str) -> int:
            return (count(now[model], *keys) or 0) - (count(obj(before, "model_usage", model), *keys) or 0)

        if before is None or not now or any(grown(model, *_INPUT) < 0 for model in now):
            usage = obj(result, "usage")
            if count(usage, "output_tokens") or not result.get("is_error"):
                driver.report(input_tokens=count(usage, *API_INPUT), output_tokens=count(usage, "output_tokens"))
        elif used := [model for model in now if grown(model, *_INPUT, "outputTokens")]:
            driver.report(
                input_tokens=sum(grown(model, *_INPUT) for model in used),
                output_tokens=sum(grown(model, "outputTokens") for model in used),
            )
            for model in used:
                if model.partition("[")[0] == driver.usage.model:
                    driver.report(context_size=count(now[model], "contextWindow"))
                else:
                    driver.saw_model(plain(model), helper=True)
        spent = amount(before, "total_cost_usd")
        if total is not None and spent is not None and total >= spent and driver.usage.output_tokens is not None:
            driver.report(cost=round(total - spent, 10))


def plan_limits(limits: Json) -> list[RateLimit]:
    """From the reply to `get_usage`, which gives percentages."""
    windows = {plain(name): obj(window) for name, window in limits.items()}
    windows |= {string(window, "display_name"): window for window in objs(limits, "model_scoped")}
    return [
        RateLimit(name, used, seconds_at(string(window, "resets_at")))
        for name, window in windows.items()
        if (used := amount(window, "utilization")) is not None
    ]


def limit_in_event(info: Json, known: dict[str, RateLimit]) -> RateLimit:
    """From a `rate_limit_event`, which gives a fraction, and only near the limit."""
    name, share = string(info, "rateLimitType") or "limit", amount(info, "utilization")
    if share is not None:
        used: float | None = share * 100
    elif info.get("status") == "rejected":
        used = 100
    else:
        used = known[name].used_percent if name in known else None
    return RateLimit(name, used, amount(info, "resetsAt"))
