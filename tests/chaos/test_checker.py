"""The checker can fail: each test falsifies one fact of a real run, and the promise that it breaks must say so."""

import re

import pytest

from bench.chaos.checker import KILL_SECONDS, NEIGHBOUR_SECONDS, PROMISES

pytestmark = pytest.mark.root

CASES = []


def breaks(promise, complaint):
    def register(falsify):
        CASES.append(pytest.param(falsify, promise, complaint, id=falsify.__name__))

    return register


def find(evidence, type, definition="clerk", holds=lambda body: True):
    """An agent's events, and the place of one among them."""
    return next(
        (events, at)
        for agent, events in evidence.events.items()
        for at, event in enumerate(events)
        if agent.startswith(definition) and event.type == type and holds(event.body)
    )


def payment(evidence):
    return next(each for each in evidence.effects if each.tool == "pay")


@breaks(1, "received .* 0 times")
def a_message_is_lost(evidence):
    events, at = find(evidence, "message_received")
    del events[at]


@breaks(1, "received .* 2 times")
def a_message_enters_twice(evidence):
    events, at = find(evidence, "message_received")
    events.append(events[at])


@breaks(1, "received .* before")
def messages_enter_out_of_order(evidence):
    evidence.sent.reverse()


@breaks(2, "follows")
def two_writers_number_an_event_alike(evidence):
    events, at = find(evidence, "model_called")
    events.insert(at, events[at])


@breaks(2, "is shown other events")
def a_replaced_writer_reaches_a_projection(evidence):
    evidence.served["clerk0"][3] = 4, "parked"


@breaks(2, "whose records do not count")
def a_replaced_writer_runs_a_tool(evidence):
    evidence.effects.append(payment(evidence)._replace(nonce="unknown"))


@breaks(3, "before its intent")
def an_effect_comes_first(evidence):
    evidence.effects.append(payment(evidence)._replace(at=0))


@breaks(3, "happened 2 times")
def a_payment_is_made_again(evidence):
    evidence.effects.append(payment(evidence)._replace(attempt=2))


@breaks(3, "paid, and it did not")
def payments_are_only_claimed(evidence):
    evidence.effects.clear()


@breaks(4, "is not in the log")
def a_committed_answer_is_lost(evidence):
    events, at = find(evidence, "turn_ended")
    del events[at:]


@breaks(4, "steps .+ open")
def an_agent_is_stuck(evidence):
    events, at = find(evidence, "model_called")
    del events[at + 1 :]


@breaks(4, "fired 0 times")
def a_timer_is_forgotten(evidence):
    events, at = find(evidence, "message_received", holds=lambda body: body["firing"])
    del events[at]


@breaks(4, "made 2 children")
def a_child_is_made_twice(evidence):
    events, at = find(evidence, "spawned", definition="")
    events.append(events[at])


@breaks(5, "repeated 1 model calls")
def a_deploy_repeats_a_call(evidence):
    [(start, end)] = evidence.deploys
    evidence.calls.append(next(c for c in evidence.calls if start < c.at < end and c.model == "clerk"))


@breaks(5, "A deploy interrupted")
def a_crash_passes_for_a_deploy(evidence):
    evidence.deploys.append((0, float("inf")))


@breaks(6, "would refuse a prompt")
def a_prompt_is_malformed(evidence):
    evidence.calls.append(evidence.calls[0]._replace(refusal="a call has no result"))


@breaks(7, "under a budget of")
def a_budget_is_passed(evidence):
    evidence.calls.append(evidence.calls[0]._replace(model="spender", tokens=evidence.budget[0][1] + 1))


@breaks(7, "A killed agent")
def a_kill_is_not_obeyed(evidence):
    [(start, _)] = evidence.kills
    evidence.calls.append(evidence.calls[0]._replace(model="drilled", at=start + KILL_SECONDS + 0.1))


@breaks(8, "for another's fault")
def a_neighbour_is_parked(evidence):
    events, at = find(evidence, "turn_ended")
    events[at] = events[at]._replace(type="parked", body={"reason": ""})


@breaks(8, "not among the dead letters")
def garbage_vanishes(evidence):
    evidence.dead_letters.clear()


@breaks(8, "ended no turn for")
def a_partition_stalls(evidence):
    events, at = find(evidence, "turn_ended")
    evidence.mischief.append(events[at].at - 10 * NEIGHBOUR_SECONDS)


@breaks(9, "was not told")
def a_computer_silently_loses_its_files(evidence):
    events, at = find(evidence, "tool_finished", "builder", lambda body: "memory" in body["text"])
    events.insert(at + 1, events[at]._replace(body={"text": "disk\nother\nmemory\nother\n[exit status 0]"}))


@pytest.mark.parametrize(("falsify", "promise", "complaint"), CASES)
def test_the_checker_notices_when(evidence, falsify, promise, complaint):
    falsify(evidence)
    assert any(re.search(complaint, each) for each in PROMISES[promise](evidence))
