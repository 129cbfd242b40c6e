"""A template file, and sending it to a host together with the files that it names."""

import os
import tarfile
from pathlib import Path, PurePosixPath
from typing import IO, Annotated, Any

from pydantic import BeforeValidator

from sandboxd.archives import DAMAGE, open_archive
from sandboxd.errors import NotFound, SandboxError, TooLarge
from sandboxd.wire import Source, Template
from sandboxd.yaml_file import read_yaml

NAME = "template.yaml"
BUILT_IN = {file.parent.name: file for file in Path(__file__).with_name("templates").glob(f"*/{NAME}")}
LOCAL_IMAGES = ("oci:", "oci-archive:", "docker-archive:")
MAX_BYTES = 8 << 30


def _with_version(given: Any) -> Any:
    """To our YAML reader, `version: 1` is text."""
    return given | {"version": 1} if isinstance(given, dict) and given.get("version") == "1" else given


_AS_WRITTEN: Any = Annotated[Template, BeforeValidator(_with_version)]


def built_in(name: str) -> Path:
    """For a template that has not been built."""
    if name not in BUILT_IN:
        raise NotFound(f"There is no template {name}. Build it with `sandboxd template build FILE`.")
    return BUILT_IN[name]


def read(file: Path, name: str | None = None) -> Template:
    template: Template = read_yaml(file, _AS_WRITTEN, name)
    for path in _paths(template) + list(filter(None, [template.source.containerfile])):
        if PurePosixPath(path).is_absolute() or ".." in PurePosixPath(path).parts:
            raise SandboxError(
                f"{name or file}: {path} must be a relative path, within the template's folder."
            )
        if not os.path.exists(file.parent / path):  # noqa: PTH110 (Path's raises for a name that is too long.)
            raise SandboxError(f"{name or file}: there is no {path} beside it.")
    return template


def source_paths(source: Source) -> list[str]:
    if source.containerfile:
        return [str(PurePosixPath(source.containerfile).parent)]
    return [source.image.split(":")[1]] if source.image and source.image.startswith(LOCAL_IMAGES) else []


def pack(given: Path | str, out: IO[bytes]) -> None:
    file = Path(given) / NAME if Path(given).is_dir() else Path(given)
    file = file if file.exists() else BUILT_IN.get(str(given), file)
    template = read(file)
    try:
        with tarfile.open(fileobj=out, mode="w") as archive:
            for path in _paths(template):
                archive.add(
                    (file.parent / path).resolve(),
                    path,
                    filter=lambda member: None if _is_ours(member) else member,
                )
            archive.add(file.resolve(), NAME)
    except OSError as error:
        raise SandboxError(f"Cannot read {error.filename}: {error.strerror}.") from None


def unpack(source: IO[bytes], folder: Path) -> None:
    try:
        with open_archive(source, "r:") as archive:
            if sum(map(_size_of, archive)) > MAX_BYTES:
                raise TooLarge(f"A template's files can have {MAX_BYTES:,} bytes.")
            archive.extractall(folder, filter="data")
    except (*DAMAGE, OSError) as error:
        raise SandboxError(f"The template's files cannot be unpacked: {error}.") from None


def _size_of(member: tarfile.TarInfo) -> int:
    """`pack` makes no sparse file."""
    if member.issparse():
        raise tarfile.ReadError(f"{member.name[:100]!r} is sparse")
    return member.size


def _paths(template: Template) -> list[str]:
    return [*template.files, *source_paths(template.source)]


def _is_ours(member: tarfile.TarInfo) -> bool:
    return PurePosixPath(member.name) == PurePosixPath(NAME)
