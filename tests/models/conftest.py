import pytest

from perennial.authoring.model import Model
from perennial.models.provider import Providers
from tests.models.wire import INTENT, Wire


@pytest.fixture
async def wire():
    async with Wire() as wire:
        yield wire


@pytest.fixture
async def providers():
    async with Providers() as providers:
        yield providers


@pytest.fixture
def live():
    """The pieces of text that calls have streamed."""
    return []


@pytest.fixture
def call(wire, providers, live):
    """One call to the scripted server, which answers with `body` if one is given."""

    async def call(body=None, status=200, headers=None, request=b"{}", name="m", **settings):
        if body is not None:
            wire.reply(body, status, headers)
        model = Model(name, **{"base_url": wire.url} | settings)
        return await providers.call(model, request, INTENT, live.append)

    return call
