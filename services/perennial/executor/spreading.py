"""Bringing each change of the rules to the agents of one partition that it concerns, awake or not.

Obeying does not depend on this: `decide` asks the rules before every step. It is for those that would otherwise
sleep through a resume, a raised budget, or a kill that has to suspend their computers.
"""

from contextlib import suppress
from functools import partial

from perennial.core.errors import Unavailable
from perennial.core.scopes import scopes_obeyed
from perennial.core.state import State
from perennial.executor.term import MAX_UNCOMMITTED, Term
from perennial.log.cursor import CONTROL
from perennial.tasks import now_ms, patiently

# A computer that has been left alone for longer has suspended itself.
_RECENT_MS = 86_400_000
_BATCH = 200


async def spread_rules(term: Term) -> None:
    controls, topics = term.services.controls, term.services.kafka.topics
    done = term.writer.cursor.positions.get(CONTROL, 0)
    while True:
        await controls.beyond(done)
        rules = controls.rules
        scopes, is_switch, done = set(rules.changed_since(done)), rules.switched > done, rules.heard
        named = {scope.removeprefix("agent:") for scope in scopes if scope.startswith("agent:")}
        ours = {agent for agent in named if topics.partition_of(agent) == term.partition}
        await tell(list(ours), term)
        if named:
            await tell(await _children_of(named, term), term)
        if wide := {scope for scope in scopes if not scope.startswith("agent:")}:
            # These first, because they need no Redis.
            told = [agent for agent, each in term.residents.items() if _is_in(wide, each.state)]
            await tell(told, term)
            await term.writer.catch_up()
            await term.projector.level()
            others = await patiently(partial(_others_in, wide, term) if is_switch else partial(_awake, term))
            await tell(list({*others}.difference(told)), term)
        if scopes:
            term.writer.move({CONTROL: done})


async def tell(agents: list[str], term: Term) -> None:
    """Not through the queue of agents to wake, which waits while the executor is full."""
    for start in range(0, len(agents), _BATCH):
        await term.services.attempts.aborted()
        await term.writer.catch_up(MAX_UNCOMMITTED)
        await term.residents.load(batch := agents[start : start + _BATCH])
        for agent in batch:
            term.update(term.residents[agent])
            term.rouse(term.residents[agent])
        await term.services.turnstile.after(len(batch))


async def _children_of(guardians: set[str], term: Term) -> list[str]:
    """Those that are not in memory have been in Redis since before they left it."""
    projection = term.services.history.shelves[term.partition].projection
    found = {
        agent
        for agent, each in term.residents.items()
        if any(g in guardians for g, _ in each.state.guardians)
    }
    with suppress(Unavailable):
        return list(found | await projection.children(guardians))
    await tell(list(found), term)
    return list(await patiently(partial(projection.children, guardians)))


async def _awake(term: Term) -> list[str]:
    """A budget concerns no others."""
    return await term.services.history.shelves[term.partition].projection.awake(term.projector.offset)


async def _others_in(scopes: set[str], term: Term) -> list[str]:
    """This reads every agent's summary."""
    rules = term.services.controls.rules
    kills = any(each.action == "kill" and each.scope in scopes for each in rules.in_force())
    since = now_ms() - _RECENT_MS
    return [
        each.id
        for each in await term.services.history.summaries(term.partition)
        if each.status not in ("idle", "erased") or (kills and each.computer and each.time > since)
        if scopes & scopes_obeyed(each.id, each.definition, each.ancestors, each.guardians)
    ]


def _is_in(scopes: set[str], state: State) -> bool:
    concerned = state.awake or state.stop or state.parked
    return bool(
        concerned and scopes & scopes_obeyed(state.agent, state.definition, state.ancestors, state.guardians)
    )
