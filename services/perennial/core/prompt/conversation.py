"""Follows a trajectory, and keeps what the model is to see of it."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from perennial.core.events import (
    Blob,
    Body,
    ComputerAttached,
    ComputerRolledBack,
    DefinitionChanged,
    Event,
    Forked,
    MessageReceived,
    MessagesAdmitted,
    MessagesDiscarded,
    ModelAnswered,
    ModelCalled,
    ModelFailed,
    Profile,
    ToolFinished,
    ToolStarted,
    TurnEnded,
)
from perennial.core.mailbox import Mailbox, size_of
from perennial.core.prompt.computer import computer_note
from perennial.core.prompt.draft import Draft
from perennial.core.prompt.entries import Answer, Author, Content, Entry
from perennial.core.prompt.messages import CARRY_ON, cancellation, message_content
from perennial.core.prompt.refused_images import without_doubtful_images
from perennial.core.prompt.rounds import Round, result_content

_DRAFTS = 3  # A model and its fallbacks.
_OVERHEAD = 300  # Roughly the bytes of Python objects around one text.


class Conversation:
    """Give it each event of a lineage, in order. `size` is roughly the bytes that it holds."""

    def __init__(self) -> None:
        self.size = 10 * _OVERHEAD
        self._mailbox = Mailbox()
        self._waiting_size = 0
        self._definition: DefinitionChanged | None = None
        self._long_bodies = False
        self._entries: list[Entry] = []
        self._round: Round | None = None
        self._notes: list[Entry] = []
        self._calls = 0
        self._accepted = 0  # How many entries a model has answered.
        self._refused = False
        self._author: Author | None = None
        self._images: dict[str, Blob] = {}
        self._drafts: list[Draft] = []

    def add(self, event: Event) -> None:
        if rule := _RULES.get(type(event.body)):
            rule(self, event, event.body)

    def images(self) -> Iterable[Blob]:
        """The stored images whose bytes `request` needs, unless its profile takes no images."""
        return tuple(self._images.values())

    def request(self, profile: Profile, images: Mapping[str, bytes]) -> bytes:
        """The whole JSON body of a model call. `images` is keyed by SHA-256."""
        tail: tuple[Entry, ...] = ()
        if self._round:
            tail = (self._round.entry(),)
        elif self._nothing_to_answer():
            tail = (CARRY_ON,)
        return self._draft(profile).request(self._entries, tail, images)

    def _defined(self, event: Event, definition: DefinitionChanged) -> None:
        self._definition = _shared(definition)
        self._renew_heads()

    def _received(self, event: Event, message: MessageReceived) -> None:
        self._mailbox.follow(event)
        self._count_waiting(size_of(message))

    def _admitted(self, event: Event, _: MessagesAdmitted) -> None:
        self._close_round()
        for seq, message in self._mailbox.follow(event):
            self._count_waiting(-size_of(message))
            self._entries.append(self._keep(message_content(seq, message), message.full))

    def _discarded(self, event: Event, _: MessagesDiscarded) -> None:
        self._count_waiting(-sum(size_of(message) for _, message in self._mailbox.follow(event)))

    def _called(self, event: Event, intent: ModelCalled) -> None:
        self._settle()
        author = intent.profile.name, intent.profile.model, intent.profile.api
        if author != self._author:
            self._author = author

    def _answered(self, event: Event, answer: ModelAnswered) -> None:
        self._settle()
        self._accepted, self._refused = len(self._entries), False
        self._round = Round(answer, self._author, self._calls)
        self._calls += len(answer.calls)
        self.size += _OVERHEAD + len(answer.text) + 2 * len(answer.echo or "")
        for call in answer.calls:
            self.size += _OVERHEAD + len(call.arguments) + 2 * len(call.echo or "")
        if not answer.calls:
            self._close_round()

    def _started(self, event: Event, start: ToolStarted) -> None:
        if self._round:
            self._round.start(start.call, start.edited)

    def _finished(self, event: Event, result: ToolFinished) -> None:
        if self._round and result.call in self._round.outstanding:
            self._round.finish(result.call, self._keep(result_content(event.seq, result), result.full))
            if not self._round.outstanding:
                self._close_round()

    def _failed(self, event: Event, failed: ModelFailed) -> None:
        self._refused |= failed.failure == "rejected"

    def _ended(self, event: Event, ending: TurnEnded) -> None:
        self._close_round()
        if ending.status == "cancelled":
            self._entries.append(self._keep(cancellation(ending.text), None))
        if self._refused:
            self._entries = [
                without_doubtful_images(e, at < self._accepted) for at, e in enumerate(self._entries)
            ]
            self._drafts, self._refused = [], False

    def _forked(self, event: Event, _: Forked) -> None:
        self._close_round()
        self._mailbox.follow(event)
        self._count_waiting(-self._waiting_size)
        self._computer_changed(event, event.body)

    def _computer_changed(self, event: Event, body: Body) -> None:
        if note := computer_note(body):
            # Nothing may come between a call and its result.
            (self._notes if self._round else self._entries).append(self._keep(note, None))

    def _close_round(self) -> None:
        if self._round:
            self._entries += self._round.entry(), *self._notes
            self._round, self._notes = None, []

    def _settle(self) -> None:
        """What a model was sent stays in the prompt, so that the provider's cache of it hits."""
        self._close_round()
        if self._nothing_to_answer():
            self._entries.append(CARRY_ON)

    def _nothing_to_answer(self) -> bool:
        return not self._entries or (isinstance(last := self._entries[-1], Answer) and not last.calls)

    def _keep(self, content: Content, full: Blob | None) -> Content:
        self.size += _OVERHEAD + len(content.text)
        for image in content.images:
            self.size += 3 * _OVERHEAD + len(image.url or "")
            if image.blob:
                self._images[image.blob.sha256] = image.blob
        if full and not self._long_bodies:
            self._long_bodies = True
            self._renew_heads()
        return content

    def _count_waiting(self, change: int) -> None:
        self._waiting_size += change
        self.size += change

    def _renew_heads(self) -> None:
        for draft in self._drafts:
            draft.begin_with(self._definition, self._long_bodies)

    def _draft(self, profile: Profile) -> Draft:
        for draft in self._drafts:
            if draft.profile is profile or draft.profile == profile:
                return draft
        draft = Draft(profile)
        draft.begin_with(self._definition, self._long_bodies)
        self._drafts = [draft, *self._drafts[: _DRAFTS - 1]]
        return draft


# A table, because `match` on pydantic classes costs more than most of these rules do.
_RULES: dict[type, Callable[[Conversation, Event, Any], None]] = {
    DefinitionChanged: Conversation._defined,
    MessageReceived: Conversation._received,
    MessagesAdmitted: Conversation._admitted,
    MessagesDiscarded: Conversation._discarded,
    ModelCalled: Conversation._called,
    ModelAnswered: Conversation._answered,
    ModelFailed: Conversation._failed,
    ToolStarted: Conversation._started,
    ToolFinished: Conversation._finished,
    TurnEnded: Conversation._ended,
    Forked: Conversation._forked,
    ComputerAttached: Conversation._computer_changed,
    ComputerRolledBack: Conversation._computer_changed,
}


def render(events: Iterable[Event], profile: Profile, images: Mapping[str, bytes]) -> bytes:
    """The request that follows `events`, which are a lineage from its first event on."""
    conversation = Conversation()
    for event in events:
        conversation.add(event)
    return conversation.request(profile, images)


@lru_cache(maxsize=256)
def _shared(definition: DefinitionChanged) -> DefinitionChanged:
    """One copy for all agents, though each has read its own from the log."""
    return definition
