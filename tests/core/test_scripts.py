import pytest

from perennial import Agent, NoAnswer, tool
from perennial.testing import Harness, ScriptedModel, call


def shop(effects):
    @tool(recovery="retry")
    async def orders() -> list[dict]:
        """All orders."""
        return [{"id": n, "late": n % 5000 == 1, "note": "x" * 20} for n in range(10_000)]

    @tool(approval=lambda id: id > 5000)
    async def refund(id: int) -> str:
        """Refund one."""
        effects.append(id)
        return f"refunded {id}"

    return Agent("shop", model="scripted", tools=[orders, refund], code_mode=True, timers=True)


SCRIPT = """
done = []
for order in await orders():
    if order["late"]:
        try:
            done.append(await refund(id=order["id"]))
        except RuntimeError as error:
            done.append(str(error))
        await sleep(until="1d")
print(*done, sep=" / ")
"""


async def test_each_inner_call_has_its_own_approval_and_the_model_sees_only_the_output():
    model = ScriptedModel(call("run_script", code=SCRIPT), "Done.")
    agent = Harness(shop(effects := []), model)
    with pytest.raises(NoAnswer, match="approval of refund"):
        await agent.ask("Refund the late ones.")
    assert effects == [1]
    assert await agent.approve({"id": 7}) == "Done."
    assert (effects, agent.now.day) == ([1, 7], 3)
    assert [each.strip() for each in model.prompts[-1].results] == ["refunded 1 / refunded 7"]


async def test_after_crashes_the_script_goes_on_and_repeats_no_call():
    model = ScriptedModel(call("run_script", code=SCRIPT), "Done.")
    agent = Harness(shop(effects := []), model, crashes=["run_script", "orders", "refund"])
    with pytest.raises(NoAnswer):
        await agent.ask("Refund the late ones.")
    await agent.reject("Too much.")
    assert effects == [1]
    first, second = model.prompts[-1].results[0].split(" / ")
    assert ("may or may not have taken effect" in first, "Too much." in second) == (True, True)


async def test_scripts_run_side_by_side_and_cannot_nest():
    code = "await asyncio.gather(refund(id={0}), refund(id={0} + 1))"
    scripts = [
        call("run_script", code=each)
        for each in (code.format(1), code.format(3), "await run_script(code='1')")
    ]
    agent = Harness(shop([]), model := ScriptedModel(scripts, "Done."))
    await agent.ask("Go.")
    one, two, nested = model.prompts[-1].results
    assert ("refunded 2" in one, "refunded 3" in two, "NameError" in nested) == (True, True, True)
