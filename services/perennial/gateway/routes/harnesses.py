"""Harnesses' code. An archive comes in parts, each of which fits a request."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path
from pydantic import Base64Bytes, BaseModel, Field

from perennial.gateway import wire
from perennial.gateway.routes.given import Admin, Operator, Parts, Viewer
from perennial.uploads import MAX_NOTE, MAX_PARTS, Upload, check_name

router = APIRouter(prefix="/harnesses")


class NewPart(wire.Given):
    """The next 512 KiB of a .tar.gz archive, or its last bytes, in base64."""

    data: Base64Bytes


class Part(BaseModel):
    sha256: str


class NewVersion(wire.Given):
    """`parts` has each one's `sha256`, in order."""

    parts: list[str] = Field(min_length=1, max_length=MAX_PARTS)
    note: str = Field("", max_length=MAX_NOTE)


class Pin(wire.Given):
    """With null, the latest version is current again."""

    version: int | None = Field(ge=1, le=10**9)


async def _name(harness: Annotated[str, Path(description="With ~ for its slash.")]) -> str:
    return check_name(harness.replace("~", "/"))


Name = Annotated[str, Depends(_name)]


@router.get("")
async def list_harnesses(caller: Viewer) -> list[Upload]:
    """The version of each that a definition gets if it names none."""
    return await caller.harnesses()


@router.get("/{harness}/versions")
async def list_harness_versions(caller: Viewer, name: Name) -> list[Upload]:
    """The newest first."""
    return await caller.harness_versions(name)


@router.post("/{harness}/parts", status_code=201)
async def upload_harness_part(caller: Admin, name: Name, part: NewPart) -> Part:
    return Part(sha256=await caller.add_part(name, part.data))


@router.post("/{harness}/versions", status_code=201)
async def add_harness_version(caller: Admin, services: Parts, name: Name, wanted: NewVersion) -> Upload:
    """If the latest version has the same content, that is the answer."""
    async with services.joining_uploads:
        return await caller.add_version(name, wanted.parts, wanted.note)


@router.put("/{harness}/pin")
async def pin_harness(caller: Operator, name: Name, wanted: Pin) -> Upload:
    return await caller.pin_harness(name, wanted.version)
