import pytest

from tests.gateway.server import Gateway


@pytest.fixture
async def gateway(deployment):
    """A gateway in this process, with no executor yet. For other settings, use `Gateway(deployment, ...)`."""
    async with Gateway(deployment) as gateway:
        yield gateway
