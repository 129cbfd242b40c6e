"""The programs that `sandboxd install` provides, and what else a host needs."""

import os
import platform
import shutil
import subprocess
import sys
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

from sandboxd.archives import lack_of_filters
from sandboxd.errors import SandboxError

CRIU_VERSION, RUNC_VERSION = "4.2.1", "1.4.1"
# A tmpfs of ours. CRIU is built to keep its probe of the kernel there, which spares each call 20 to 40 ms.
RUN = Path("/run/sandboxd")


class Tools:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self.criu = self.folder / f"criu-{CRIU_VERSION}" / "criu"
        self.runc = self.folder / f"runc-{RUNC_VERSION}" / "bin" / "runc"

    def compiled(self, name: str) -> Path:
        """One of our C programs, built on first use. Its name holds its source's hash."""
        source = files(__package__).joinpath(f"{name}.c").read_bytes()
        program = self.folder / f"{name}-{sha256(source).hexdigest()[:12]}"
        if not program.exists():
            draft = program.with_suffix(f".{os.getpid()}")
            flags = ["-static", "-Os", "-s", "-Wall", "-x", "c", "-", "-o", str(draft)]
            if not shutil.which("cc"):
                raise SandboxError(f"There is no C compiler for {name}.c. Run `sandboxd install`.")
            if (built := subprocess.run(["cc", *flags], input=source, capture_output=True)).returncode:
                raise SandboxError(
                    f"Cannot compile {name}.c. Run `sandboxd install`.\n{built.stderr.decode()}"
                )
            draft.rename(program)
        return program

    def require(self) -> None:
        if problem := self.missing():
            raise SandboxError(problem)

    def missing(self) -> str | None:
        """Why sandboxes cannot run here, if they cannot."""
        if sys.platform != "linux":
            return f"Sandboxes need Linux, and this is {platform.system()}."
        if os.geteuid():
            return "Sandboxes need root."
        if lack := lack_of_filters():
            return lack
        if absent := [str(each) for each in (self.criu, self.runc, "mkfs.ext4") if not shutil.which(each)]:
            return f"Sandboxes need {', '.join(Path(each).name for each in absent)}. Run `sandboxd install`."
        return None
