"""The model call."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Protocol

from perennial.authoring.model import Model
from perennial.core.events import ModelAnswered, ModelCalled, ModelFailed, Usage
from perennial.core.ids import tenant_of
from perennial.executor.steps.work import Result, Work
from perennial.store import Lost, Store, body_path
from perennial.tasks import patiently

log = logging.getLogger(__name__)


class Models(Protocol):
    """Real providers, or a test's scripted model."""

    async def call(
        self, model: Model, request: bytes, intent: ModelCalled, on_text: Callable[[str], None]
    ) -> tuple[ModelAnswered | ModelFailed, Usage | None]: ...

    def key_stamp(self, model: Model) -> object: ...


async def call_model(
    work: Work, intent: ModelCalled, models: Models, store: Store, on_text: Callable[[str], None]
) -> Result:
    assert work.deployed
    await work.transcript.reach(work.state.seq)
    if work.transcript.unreadable:  # In an ancestor. Like a refused key, a deploy can put it right.
        reason = work.transcript.unreadable
        return ModelFailed(step=intent.step, attempt=intent.attempt, failure="denied", error=reason), None
    conversation, images = work.transcript.conversation, {}
    for blob in conversation.images() if intent.profile.images else ():
        path = body_path(tenant_of(work.state.agent), blob)
        try:
            images[blob.sha256] = await patiently(partial(store.get, path))
        except Lost as error:  # A placeholder is better than failing every turn from now on.
            log.warning("%s goes on without an image. %s", work.state.agent, error)
            images[blob.sha256] = b""
    model = work.deployed.models[intent.profile.name]
    return await models.call(model, conversation.request(intent.profile, images), intent, on_text)
