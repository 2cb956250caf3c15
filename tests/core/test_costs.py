"""Estimating a cost from tokens, adding costs up, and wording them."""

from datetime import UTC, datetime

import pytest

from agentshell_core.agents import prices
from agentshell_core.agents.gemini.usage import use_in_reply
from agentshell_core.agents.prices import Bill, ModelUse, estimate
from agentshell_core.agents.qwen.usage import TurnUsage, model_use
from agentshell_core.model import costs, scoreboard
from agentshell_core.model.candidates import candidate_of
from agentshell_core.model.comparison import Comparison
from agentshell_core.model.costs import Spending
from agentshell_core.model.events import Finished, Prompt
from agentshell_core.model.record import SessionRecord
from agentshell_core.model.result import Result, Workspace
from agentshell_core.model.transcript import Transcript


@pytest.mark.full
def test_the_table_is_that_of_genai_prices_and_gives_its_results():
    """If the first assertion fails, run `python -m tests.make_price_table`."""
    import genai_prices

    from ..make_price_table import priced_models, table_text

    assert prices.TABLE_FILE.read_text() == table_text()
    for provider, their_name, model in priced_models():
        for rates in model.rates:
            day = datetime.fromisoformat(rates.since or "2024-01-01").replace(tzinfo=UTC)
            for size in (rates.above or 1000, rates.above + 1001):
                usage = genai_prices.Usage(
                    input_tokens=size, output_tokens=70, cache_read_tokens=500, cache_write_tokens=200
                )
                theirs = genai_prices.calc_price(usage, their_name, provider_id=provider, genai_request_timestamp=day)
                ours = estimate(ModelUse(model.names[0], size, 70, 500, 200), day.timestamp())
                assert ours == pytest.approx(float(theirs.total_price), abs=1e-9), (their_name, size)


@pytest.mark.parametrize("name", ["gpt-4.1", " GPT-4.1", "openai/gpt-4.1", "gpt-4.1-2025-04-14"])
def test_cached_tokens_have_their_own_price(name):
    assert estimate(ModelUse(name, 1000, 50, 600)) == pytest.approx((400 * 2 + 600 * 0.5 + 50 * 8) / 1e6)


@pytest.mark.parametrize(
    "name",
    [
        "",
        "auto",
        "gpt-4.1-my-finetune",
        "ft:gpt-4.1:acme",
        "claude-sonnet-4-5-distill-gguf",
        "ollama/gpt-4.1",
        "gemini-2.5-pro:q4",
        "gpt-oss-120b",
        "qwen3-coder",
        "deepseek-r1",
    ],
)
def test_a_local_or_custom_model_gets_no_other_models_price(name):
    assert estimate(ModelUse(name, 1000, 50)) is None


@pytest.mark.parametrize("counts", [(None, 5), (100, None), (0, 0), (100, 5, 101), (100, -5)])
def test_counts_that_are_missing_or_do_not_fit_give_no_estimate(counts):
    assert estimate(ModelUse("gpt-4.1", *counts)) is None


def test_a_long_context_price_goes_by_the_request_and_not_by_the_sum():
    short_requests = ModelUse("gemini-2.5-pro", 1_000_000, 0, request_sizes=(90_000, 110_000))
    at = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
    assert estimate(short_requests, at) == 1.25
    assert estimate(short_requests._replace(request_sizes=(240_000, 260_000)), at) == 2.5
    assert estimate(short_requests._replace(request_sizes=(100_000, 300_000)), at) is None


def test_one_request_without_a_figure_leaves_the_turn_without_one():
    bill = Bill()
    assert (bill.cost, bill.estimated_cost) == (None, None)
    bill.add(ModelUse("gpt-4.1", 1000, 0), 0.5)
    assert (bill.cost, bill.estimated_cost) == (0.5, None)
    bill.add(ModelUse("gpt-4.1", 1000, 0))
    assert (bill.cost, bill.estimated_cost) == (None, 0.004)
    bill.add(ModelUse("mine", 1000, 0))
    bill.add(ModelUse("gpt-4.1", 1000, 0), 0.5)
    assert (bill.cost, bill.estimated_cost) == (None, None)


def turn(**figures):
    return Result(id="a", agent="a", status="succeeded", workspace=Workspace("."), **{"duration": 1} | figures)


@pytest.mark.parametrize(
    ("turns", "expected", "words"),
    [
        ([], Spending(), "–"),
        ([turn(input_tokens=5)], Spending(is_partial=True), "–"),
        ([turn(cost=1), turn(cost=0.5), turn()], Spending(1.5), "$1.50"),
        ([turn(estimated_cost=1)], Spending(None, 1), "≈$1.00"),
        ([turn(cost=1), turn(estimated_cost=2)], Spending(1, 2), "≈$3.00"),
        ([turn(estimated_cost=1), turn(input_tokens=5)], Spending(None, 1, True), "≈$1.00+"),
        ([turn(cost=1), turn(input_tokens=5)], Spending(1, None, True), "$1.00+"),
        ([turn(input_tokens=5, duration=None), turn(cost=1, duration=None)], Spending(1), "$1.00"),
    ],
)
def test_a_sum_keeps_estimates_apart_and_shows_its_gaps(turns, expected, words):
    spending = costs.total_of_turns(turns)
    assert (spending, costs.in_words(spending)) == (expected, words)
    assert costs.total([spending, Spending(cost=1)]).is_partial == (words == "–" or words.endswith("+"))


@pytest.mark.parametrize(
    ("second_turn", "words", "in_json"),
    [
        ({"cost": 2}, "$3.00", (3, 3, None, False)),
        ({"estimated_cost": 2}, "≈$3.00", (None, 1, 2, False)),
        ({"input_tokens": 5}, "$1.00+", (None, 1, None, True)),
    ],
)
def test_a_candidate_adds_up_its_turns_as_its_pane_does(second_turn, words, in_json):
    transcript = Transcript.of([Prompt("a"), Finished(turn(cost=1)), Prompt("b"), Finished(turn(**second_turn))])
    candidate = candidate_of(SessionRecord(id="a", agent="a", cwd=".", project=".", updated=0), transcript, "")
    comparison = Comparison(id="c", created=0, cwd=".", candidates={candidate.result.id: candidate})
    assert words in scoreboard.rows(comparison)[candidate.result.id]
    assert words == costs.in_words(transcript.spending())
    data = candidate.data()
    assert (data["cost"], data["reported_cost"], data["estimated_cost"], data["is_cost_partial"]) == in_json


@pytest.mark.parametrize(("later", "model"), [("auto", "gemini-2.5-pro"), ("gemini-2.5-flash", "")])
def test_geminis_totals_have_one_model_only_if_it_has_not_changed(later, model):
    listed = [{"model": "gemini-2.5-pro"}, {"model": later}]
    reply = {"usage": {"inputTokens": 200, "outputTokens": 30}, "_meta": {"quota": {"model_usage": listed}}}
    assert use_in_reply(reply, "auto", [115, 115]).model == model


def statistics(**outputs_by_model):
    """Return Qwen's statistics after requests with 100 input tokens each, and these outputs."""
    models = {}
    for model, outputs in outputs_by_model.items():
        tokens = {"prompt": 100 * len(outputs), "candidates": sum(outputs), "cached": 0}
        models[model] = {"api": {"totalRequests": len(outputs), "totalErrors": 0}, "tokens": tokens}
    return {"models": models}


def test_qwens_statistics_add_what_it_has_not_announced_and_name_a_subagents_model():
    usage = TurnUsage()
    usage.start_from(statistics(main=[7]))
    usage.announce(ModelUse("main", 100, 20))
    usage.announce(ModelUse("", 100, 30))
    uses = usage.settle(statistics(main=[7, 20, 9], helper=[30]))
    assert [use[:3] for use in uses] == [("main", 100, 20), ("main", 100, 9), ("helper", 100, 30)]
    assert model_use("gemini", 100, 15, 120, 0).output_tokens == 20


@pytest.mark.parametrize(
    ("outputs", "limit", "was_cut_off"),
    [
        ([32768] * 4, "", True),
        ([32000, 64000, 64000, 64000, 64000], "", True),
        ([500], "500", True),
        ([499], "500", False),
        ([32768], "", False),
        ([32768, 32768, 8192], "", False),
        ([32768, 32768, 32768, 9001], "", False),
        ([20, 20, 20, 8192], "", False),
    ],
)
def test_qwens_answer_is_cut_off_only_if_the_last_try_stopped_at_the_limit(outputs, limit, was_cut_off):
    usage = TurnUsage()
    usage.start_from(statistics())
    usage.announce(ModelUse("main", 100, outputs[-1]))
    usage.settle(statistics(main=outputs))
    assert usage.was_cut_off({"QWEN_CODE_MAX_OUTPUT_TOKENS": limit}) == was_cut_off
