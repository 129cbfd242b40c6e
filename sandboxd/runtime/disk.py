"""A container's disk: shared layers under an upper folder, on a file system of its own whose size is the limit.

Project quotas would be lighter, but many kernels are built without them.
"""

import errno
import fcntl
import os
import stat
import struct
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sandboxd.runtime import linux
from sandboxd.tree import ID_BASE, closing_fd

_LOOP_MAJOR, _LOOP_CTL_GET_FREE, _LOOP_CONFIGURE = 7, 0x4C82, 0x4C0A
_AUTOCLEAR, _DIRECT_IO = 4, 16
# Only a checkpoint outlives the machine, so this file system needs no journal and no barriers.
_FORMAT = (
    "-q -m0 -b4096 -I256 -i8192 -O ^has_journal,^resize_inode,sparse_super2 "
    "-E lazy_itable_init,nodiscard,num_backup_sb=0"
)
_OPTIONS = "noinit_itable,nobarrier,discard,no_prefetch_block_bitmaps"
# CRIU can dump an inotify watch only on an overlay that gives out file handles.
_OVERLAY = "index=on,nfs_export=on,metacopy=off,redirect_dir=on"


class Disk:
    def __init__(self, folder: Path) -> None:
        self._image, self._volume = folder / "disk.img", folder / "disk"
        self.upper, self.root = self._volume / "upper", folder / "root"

    def format(self, size: int) -> None:
        with self._image.open("wb") as image:
            image.truncate(size)
        subprocess.run(["mkfs.ext4", *_FORMAT.split(), self._image], check=True, capture_output=True)
        self._volume.mkdir()
        device = self._image.with_name("loop")
        with closing_fd(self._attach(device)):
            linux.mount(device, self._volume, "ext4", linux.MS_NODEV | linux.MS_NOATIME, _OPTIONS)
        for folder in self.upper, self._volume / "work", self.root:
            folder.mkdir()
        os.chown(self.upper, ID_BASE, ID_BASE)

    def stack(self, layers: Sequence[Path]) -> None:
        lower = ":".join(map(str, reversed(layers)))
        options = f"lowerdir={lower},upperdir={self.upper},workdir={self._volume}/work,{_OVERLAY}"
        linux.mount("overlay", self.root, "overlay", linux.MS_NODEV, options)

    def write_back(self) -> None:
        with closing_fd(os.open(self._volume, os.O_RDONLY)) as volume:
            linux.sync_file_system(volume)

    @property
    def is_full(self) -> bool:
        usage = os.statvfs(self._volume)
        return usage.f_bavail * usage.f_frsize < 1 << 20 or usage.f_favail < 8

    def remove(self) -> None:
        linux.unmount(self.root)
        linux.unmount(self._volume)

    def _attach(self, device: Path) -> int:
        """The loop device frees itself once neither this descriptor nor a mount holds it."""
        with self._image.open("r+b") as image, open("/dev/loop-control", "rb") as control:  # noqa: PTH123
            config = struct.pack("II52xI", image.fileno(), 4096, _AUTOCLEAR | _DIRECT_IO).ljust(304, b"\0")
            while True:
                # A node of our own, because a Pod's /dev does not gain one for a new device.
                with suppress(FileNotFoundError):
                    device.unlink()
                number = fcntl.ioctl(control, _LOOP_CTL_GET_FREE)
                os.mknod(device, stat.S_IFBLK | 0o600, os.makedev(_LOOP_MAJOR, number))
                loop = os.open(device, os.O_RDWR)
                try:
                    fcntl.ioctl(loop, _LOOP_CONFIGURE, config)
                    return loop
                except OSError as error:
                    os.close(loop)
                    if error.errno != errno.EBUSY:
                        raise
