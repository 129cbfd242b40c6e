from perennial.core import events as e
from perennial.core.suspects import PARK_AT_CRASHES
from tests.core.test_decide import calling, kinds


def kill_in_isolation(world):
    world.end(e.StepInterrupted, reason="It died.", culprit=True)
    return world.settle()


def isolated(tool="retry"):
    world = calling(tool)
    for _ in range(2):
        assert not world.running()[0].isolated
        world.crash()
        world.settle()
    assert world.running()[0].isolated
    return world


def test_a_suspect_that_ends_well_in_isolation_is_cleared():
    world = isolated()
    world.end(e.ToolFinished)
    assert world.state.suspects == ()


def test_a_tool_that_kills_its_own_process_twice_parks_its_agent_and_fails_the_turn():
    world = isolated()
    assert kinds(kill_in_isolation(world)) == ["tool_started"]
    assert kinds(kill_in_isolation(world)) == ["parked", "turn_ended"]
    world.say()
    assert world.settle() == []
    assert world.state.status()[0] == "parked"
    assert not world.state.awake


def test_a_resumed_agent_tries_the_tool_in_isolation_first():
    world = isolated()
    kill_in_isolation(world)
    kill_in_isolation(world)
    world.say()
    world.append(e.Switched(switch=e.Switch(action="resume", scope="agent:ada")))
    world.settle()
    world.ask_for("retry")
    assert world.settle()[0].isolated


def test_crashes_count_across_steps_when_the_model_asks_for_the_tool_again():
    world = calling("report")
    for _ in range(2):
        world.crash()
        world.settle()
        world.ask_for("report")
        world.settle()
    assert world.running()[0].isolated


def test_one_crash_counts_once_however_many_calls_it_interrupts():
    world = calling(*["retry"] * 20)
    world.crash()
    assert not any(move.isolated for move in world.settle())


def test_a_step_that_isolation_cannot_contain_is_parked_in_the_end():
    world = calling("retry")
    for _ in range(PARK_AT_CRASHES):
        assert not world.state.parked
        world.crash()
        world.settle()
    assert f"retry was running at {PARK_AT_CRASHES} crashes" in world.state.parked
