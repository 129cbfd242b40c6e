import pytest

from perennial.core import events as e
from perennial.core.scopes import MAX_ANCESTORS, descend
from perennial.core.state import State
from perennial.log.control import key_of
from tests.core.test_decide import calling, kinds
from tests.core.trajectories import World


def test_a_pause_lets_a_running_step_end_and_starts_no_other_until_resume():
    world = calling("report")
    world.throw("pause", by="ops", why="A look.")
    assert kinds(world.settle()) == ["switched"]
    world.end(e.ToolFinished)
    assert world.settle() == []
    assert world.state.status() == ("paused", "Paused by ops. A look.")

    world.throw("resume")
    assert kinds(world.settle()) == ["switched", "model_called"]


def test_a_cancel_ends_the_turn_that_was_open_and_no_later_one():
    world = calling("report")
    world.say("next", mode="follow_up")
    world.throw("cancel", by="ops")
    moves = world.settle()
    assert kinds(moves) == ["switched", "turn_ended", "messages_admitted", "model_called"]
    assert (moves[1].status, moves[1].text) == ("cancelled", "Cancelled by ops.")


def test_a_cancel_of_an_idle_agent_does_not_lie_in_wait():
    world = World()
    world.throw("cancel")
    world.say()
    assert kinds(world.settle())[-1] == "model_called"


def test_a_kill_keeps_the_turn_suspends_the_computer_and_makes_no_suspect():
    world = calling("shell")
    world.end(e.ComputerAttached)
    world.settle()
    for _ in range(3):
        world.throw("kill")
        assert [getattr(move, "action", move.type) for move in world.settle()] == ["switched", "suspend"]
        world.end(e.ComputerSuspended)
        assert world.settle() == []
        world.throw("resume")
        (_, again) = world.settle()
        assert (again.reconciling, again.isolated) == (True, False)


def test_the_strictest_switch_wins_and_a_resume_lifts_only_its_own_scope():
    world = calling("report")
    world.throw("kill", "fleet")
    world.throw("pause")
    world.settle()
    assert world.state.status()[0] == "killed"
    world.throw("resume", "fleet")
    assert kinds(world.settle()) == ["switched", "switched"]
    assert world.state.status()[0] == "paused"


def test_deleting_a_switch_lifts_it_and_leaves_another_issuers():
    world, pause = calling("report"), e.Switch(action="pause", scope="fleet")
    for issuer in "one", "two":
        world.publish(pause, issuer)
    for issuer, status in ("one", "paused"), ("two", "working"):
        world.settle()
        world.rules.apply(world.rules.heard, key_of(pause, issuer), None)
        world.settle()
        assert world.state.status()[0] == status


@pytest.mark.parametrize(
    ("scope", "covered"),
    [
        *[(scope, True) for scope in ("tree:acme/root", "tree:acme/ada", "tenant:acme", "definition:helper")],
        ("definition:acme/helper", True),
        *[
            (scope, False)
            for scope in ("agent:acme/root", "tenant:globex", "definition:globex/helper", "agent:ada")
        ],
    ],
)
def test_a_switch_covers_its_scope_and_no_more(scope, covered):
    world = World()
    world.state = State("acme/ada", ancestors=("acme/root",))
    world.throw("pause", scope)
    world.say()
    assert ("model_called" not in kinds(world.settle())) == covered


def test_a_resume_can_discard_what_waits_and_the_senders_get_replies():
    world = World()
    world.throw("kill")
    world.say(reply_to="replies")
    world.say(mode="note")
    world.settle()
    world.throw("resume", discard=True)
    assert kinds(world.settle()) == ["messages_discarded", "switched", "reply_started"]
    world.end(e.ReplyFinished)
    world.say("later")
    (admitted,) = (move for move in world.settle() if move.type == "messages_admitted")
    assert (admitted.steer, admitted.note) == (1, 0)


def test_a_discard_takes_messages_that_no_turn_has_looked_at_and_none_that_came_later():
    world = World()
    world.say()
    world.throw("resume", "fleet", discard=True)
    assert kinds(world.settle()) == ["messages_discarded"]
    world.say()
    assert kinds(world.settle())[-1] == "model_called"


def test_an_old_resume_does_not_free_an_agent_that_is_parked_later():
    world = calling("retry")
    world.throw("resume", "fleet")
    for _ in range(2):
        world.settle()
        world.end(e.StepInterrupted, reason="It died.", culprit=True)
    world.settle()
    assert world.state.status()[0] == "parked"


def test_a_long_line_of_forks_keeps_its_root_and_its_nearest_ancestors():
    line = ()
    for number in range(200):
        line = descend(line, str(number))
    assert (len(line), line[0], line[-1]) == (MAX_ANCESTORS, "0", "199")


@pytest.mark.parametrize(
    ("thrown", "lifted"),
    [({"by": "oncall"}, False), ({"by": "watchdog:loop"}, True), ({"by_tenant": True}, True)],
)
def test_a_tenants_resume_does_not_lift_the_platforms_stop(thrown, lifted):
    world = World()
    world.say()
    world.throw("kill", **thrown)
    world.settle()
    world.publish(e.Switch(action="resume", scope="agent:ada", by_tenant=True), "tenant")
    world.settle()
    assert (bool(world.running()), not world.state.stop) == (lifted, lifted)
    world.throw("resume")
    world.settle()
    assert world.running()
