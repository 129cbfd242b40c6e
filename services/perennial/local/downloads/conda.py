"""Packages from conda-forge, or from the mirror that the user's conda is set up with."""

import os
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import getproxies_environment

import yaml
from pydantic import BaseModel, ValidationError

from perennial.core.errors import PerennialError, explain
from perennial.local.downloads.cache import cache_root, cached
from perennial.local.downloads.progress import download
from perennial.local.downloads.trust import ca_bundle, checked_bundle

_CHANNEL = "conda-forge"
_ADVICE = (
    "For a conda mirror, set CONDA_CHANNEL_ALIAS or channel_alias in ~/.condarc. "
    "For a proxy, set HTTPS_PROXY. For a private certificate authority, set SSL_CERT_FILE."
)


def conda_package(spec: str, *, dependencies: bool = True) -> Path:
    """Return a prefix that holds `spec`, such as `redis-server=8.8.0`. Programs are in its bin/."""

    def install(prefix: Path) -> None:
        # In a child, because py-rattler can abort the interpreter at exit and reads its
        # network settings from the environment.
        installer: list[str | Path] = [sys.executable, "-P", Path(__file__).with_name("conda_installer.py")]
        with TemporaryDirectory() as scratch:
            download(
                spec,
                [*installer, spec, prefix, cache_root() / "conda", "all" if dependencies else "alone"],
                env=_Condarc.load().environment(),
                cwd=Path(scratch),
                measure=_measure,
                advice=_ADVICE,
            )

    return cached(spec if dependencies else f"{spec} alone", install)


def _measure(output: str) -> tuple[str, float | None]:
    reports = re.findall(r"^(\d+) of (\d+) bytes\n", output[-200:], re.MULTILINE)
    if not reports:
        return "", None
    done, total = map(int, reports[-1])
    return f"{done / 1e6:.0f} of {total / 1e6:.0f} MB", done / max(total, 1)


class _Condarc(BaseModel):
    """The part of conda's settings that says how to reach conda-forge."""

    channel_alias: str | None = None
    channels: list[str] = []
    custom_channels: dict[str, str] = {}
    mirrored_channels: dict[str, list[str]] = {}
    proxy_servers: dict[str, str] = {}
    ssl_verify: bool | str = True

    @classmethod
    def load(cls) -> "_Condarc":
        home = Path.home()
        config = Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config")
        files = [Path("/etc/conda/.condarc"), config / "conda/.condarc", home / ".conda/.condarc"]
        files += [home / ".condarc", Path(os.environ.get("CONDARC", ""))]
        merged: dict[str, object] = {}
        for file in filter(Path.is_file, files):
            try:
                found = yaml.safe_load(file.read_bytes()) or {}
                merged |= {key: value for key, value in found.items() if value is not None}
                cls.model_validate(merged)
            except ValidationError as error:
                raise PerennialError(f"{file} has a wrong setting. {explain(error)}") from None
            except (yaml.YAMLError, AttributeError):  # The parser's message could quote a password.
                raise PerennialError(f"{file} is not a YAML mapping. Correct or remove it.") from None
        return cls.model_validate(merged)

    def environment(self) -> dict[str, str]:
        env = {"CONDA_INSTALLER_CHANNEL": os.path.expandvars(self._channel())}
        for scheme in {"http", "https"} & self.proxy_servers.keys() - getproxies_environment().keys():
            env[f"{scheme}_proxy"] = os.path.expandvars(self.proxy_servers[scheme])
        verify = os.environ.get("CONDA_SSL_VERIFY") or str(self.ssl_verify)
        if bundle := checked_bundle(verify, "conda's ssl_verify") if _is_path(verify) else ca_bundle():
            env["SSL_CERT_FILE"] = str(bundle)
        return env

    def _channel(self) -> str:
        def under(base: str | None) -> list[str]:
            return [f"{base.rstrip('/')}/{_CHANNEL}"] if base else []

        return [
            *under(os.environ.get("CONDA_CHANNEL_ALIAS")),
            *self.mirrored_channels.get(_CHANNEL, []),
            *under(self.custom_channels.get(_CHANNEL)),
            *(url for url in self.channels if url.rstrip("/").endswith(f"/{_CHANNEL}")),
            *under(self.channel_alias),
            _CHANNEL,
        ][0]


def _is_path(verify: str) -> bool:
    return "/" in verify or "." in verify  # The other values are words: true, false, truststore.
