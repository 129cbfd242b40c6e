"""Splitting a link's visitors between an agent's drafts, and what their signals say of each.

sandboxd draws and counts the visitors. Their outcomes are in the agent's trajectory, so nothing else is stored.
"""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from perennial.client.computers import connected
from perennial.client.drafts import Draft, Drafting
from perennial.client.references import check_agent
from perennial.client.reports import Totals, VariantReport, compare
from perennial.core.computer import computer_id
from perennial.core.errors import NotFound, PerennialError
from perennial.core.feedback import SignalReceived
from perennial.core.feedback_state import Drafts
from perennial.core.ids import name_of, tenant_of
from perennial.core.signals import MAX_NAMES
from perennial.core.state import State
from perennial.tasks import in_thread

if TYPE_CHECKING:
    import sandboxd
    from sandboxd.wire import Split

LINK_SECONDS = 7 * 86_400


@dataclass(frozen=True, slots=True)
class Link:
    """`url` opens as it is, until `expires` or for ever. `variants` has each draft's ID, by what the app is told."""

    url: str
    expires: int | None
    variants: Mapping[str, str]


class Visitors(Drafting):
    async def split_visitors(
        self,
        agent: str,
        weights: Mapping[str, float] | None = None,
        *,
        port: int | None = None,
        public: bool = False,
        expires_in: float = LINK_SECONDS,
    ) -> Link:
        """One link to the apps of the drafts in `weights`, or evenly of all that have answered.

        A visitor stays with one draft. Splitting again keeps the link, and its counts.
        """
        from perennial.splits import lead_home
        from sandboxd.wire import Variant, validated

        check_agent(agent)
        state = await self._state(agent)
        if not (made := state.drafts) or made.settled:
            raise PerennialError(f"{agent} has no drafts to choose between. Make some first.")
        if state.stop and state.stop.kills:
            raise PerennialError(f"{agent} is killed, and visitors would wake its drafts. Resume it first.")
        shares = _shares(made, await self._drafts(state), weights)
        name = computer_id(self._kafka.topics.identity, agent)
        async with connected(tenant_of(agent)) as client:
            first, _ = next(iter(shares.values()))
            if not (port := port or (await client.sandbox(first).describe()).port):
                raise PerennialError("Give a `port`, since the computer's template names none.")
            variants = {
                variant: validated(Variant, sandbox=computer, port=port, weight=weight)
                for variant, (computer, weight) in shares.items()
            }
            link = await client.set_split(name, variants, public=public, expires_in=expires_in)
            # The executor may have looked for the link just before it was there.
            if not (now := (await self._state(agent)).drafts) or now.settled or now.ids != made.ids:
                await lead_home(client, name)
                raise PerennialError(f"The drafts of {agent} were dismissed meanwhile.")
        shown = {variant: draft for variant, draft in made.variants().items() if variant in shares}
        return Link(link.url, round(link.expires.timestamp() * 1000) if link.expires else None, shown)

    async def visitor_experiment(self, agent: str) -> list[VariantReport]:
        """Each of the latest drafts that the link has led to, in their order. It reads every event since they began."""
        async with self._split(agent) as (state, _, link):
            assert state.drafts
            shown = {name: draft for name, draft in state.drafts.variants().items() if name in link.visitors}
        if not shown:
            return []
        heard = await self._outcomes(state, shown, round(link.created.timestamp() * 1000))
        groups = {draft: _all_of(link.visitors[name], heard[draft]) for name, draft in shown.items()}
        return await in_thread(lambda: compare(groups))

    async def close_split(self, agent: str) -> None:
        """The link stops working, and its counts of visitors are lost."""
        async with self._split(agent) as (_, client, link):
            await client.delete_split(link.name)

    @asynccontextmanager
    async def _split(self, agent: str) -> AsyncIterator[tuple[State, "sandboxd.Client", "Split"]]:
        import sandboxd

        check_agent(agent)
        state, absent = await self._state(agent), NotFound(f"The visitors of {agent} are not split.")
        if not state.drafts or not (
            state.computer or any(each.computer for each in await self._drafts(state))
        ):
            raise absent
        async with connected(tenant_of(agent)) as client:
            try:
                link = await client.split(computer_id(self._kafka.topics.identity, agent))
            except sandboxd.NotFound:
                raise absent from None
            yield state, client, link

    async def _outcomes(self, state: State, shown: Mapping[str, str], since: int) -> dict[str, list[Totals]]:
        """For each draft, the totals of each visitor who has had a signal."""
        heard: dict[str, dict[str, dict[str, tuple[int, float]]]] = {draft: {} for draft in shown.values()}
        names: set[str] = set()
        made = int(next(iter(shown)).partition("-")[0])  # A variant is named after the event that made it.
        async for event in self._history.events(state.agent, made, state.seq):
            if not (isinstance(signal := event.body, SignalReceived) and signal.visitor and signal.draft):
                continue
            visitors = heard.get(shown.get(signal.draft, signal.draft))
            if (
                visitors is not None
                and event.time >= since
                and (signal.name in names or len(names) < MAX_NAMES)
            ):
                names.add(signal.name)
                totals = visitors.setdefault(signal.visitor, {})
                count, total = totals.get(signal.name, (0, 0.0))
                totals[signal.name] = count + 1, total + signal.value
        return {draft: list(visitors.values()) for draft, visitors in heard.items()}


def _all_of(count: int, heard: list[Totals]) -> list[Totals]:
    """Most visitors send no signal. If more have than were counted, a rate must still not pass 1."""
    silent: Totals = {}
    return heard + [silent] * (count - len(heard))


def _shares(
    made: Drafts, drafts: Sequence[Draft], weights: Mapping[str, float] | None
) -> dict[str, tuple[str, float]]:
    """Each chosen draft's computer and weight, by its variant."""
    if not weights:
        if working := [each.id for each in drafts if each.status == "working"]:
            raise PerennialError(f"{', '.join(working)} must finish first. Or name the drafts to show.")
        weights = {each.id: 1 for each in drafts if each.status == "answered"}
    if not weights:
        raise PerennialError("No draft has answered. Name the drafts to show all the same.")
    known = {
        name: (variant, draft)
        for variant, draft in zip(made.variants(), drafts, strict=True)
        for name in (draft.id, name_of(draft.id), variant)
    }
    shares = {}
    for name, weight in weights.items():
        if name not in known:
            raise PerennialError(f"{name[:200]} is not one of the latest drafts: {', '.join(made.ids)}.")
        variant, draft = known[name]
        if not draft.computer:
            raise PerennialError(f"{draft.id} has no computer, so it has no app to show.")
        shares[variant] = draft.computer, weight
    return shares
