import pytest

from perennial.core import events as e
from tests.core.trajectories import World


def asking():
    world = World()
    world.say()
    world.settle()
    return world


def fail(world, failure, **fields):
    world.end(e.ModelFailed, failure=failure, error=f"it was {failure}", **fields)
    return world.settle()


def fail_a_lap(world, failure):
    """Returns how long the agent then waited."""
    fail(world, failure)
    fail(world, failure)
    waited = (world.wait.until or world.now) - world.now
    world.now += waited
    world.settle()
    return waited


def test_a_failure_moves_straight_to_the_fallback_as_another_attempt_of_the_step():
    world = asking()
    (call,) = fail(world, "transient")
    assert (call.profile.name, call.step, call.attempt) == ("spare", "ada@4", 2)


def test_the_next_step_starts_with_the_first_model_again():
    world = asking()
    fail(world, "transient")
    world.ask_for("nothing")
    assert world.settle()[-1].profile.name == "main"


def test_retry_after_is_honoured():
    world = asking()
    failed_at = world.now
    fail(world, "rate_limited", retry_after_ms=20_000)
    assert fail(world, "transient") == []
    assert world.state.status()[0] == "retrying"
    world.now = failed_at + 19_999
    assert world.settle() == []
    world.now = failed_at + 21_000
    assert world.settle()[0].profile.name == "main"


def test_errors_back_off_and_then_fail_the_turn_with_the_reasons():
    world = asking()
    waits = [fail_a_lap(world, "transient") for _ in range(3)]
    assert 0 < waits[0] < waits[1]
    ending = world.events[-1].body
    assert (ending.status, ending.text) == (
        "failed",
        "No model answered. main: it was transient; spare: it was transient",
    )


def test_a_request_that_every_model_refuses_is_not_sent_again():
    world = asking()
    fail(world, "rejected")
    assert fail(world, "rejected")[0].status == "failed"


@pytest.mark.parametrize(("failure", "status"), [("rate_limited", "retrying"), ("denied", "held")])
def test_a_rate_limit_or_a_refused_key_never_fails_the_turn(failure, status):
    world = asking()
    assert max(fail_a_lap(world, failure) for _ in range(50)) <= 60_000
    fail(world, failure)
    fail(world, failure)
    assert world.state.status()[0] == status
    assert "turn_ended" not in {event.type for event in world.events}
