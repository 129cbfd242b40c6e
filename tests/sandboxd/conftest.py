import aiohttp
import pytest


@pytest.fixture
async def box(sandboxes):
    return await sandboxes.create("tiny")


@pytest.fixture
async def http():
    async with aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session:
        yield session


@pytest.fixture
def build(sandboxes, tmp_path):
    """Builds a template from its text, with files beside it."""

    async def build(text, client=sandboxes, files=None, **options):
        for name, content in ((files or {}) | {"template.yaml": text}).items():
            (tmp_path / name).write_text(content)
        return await client.build(tmp_path, **options)

    return build
