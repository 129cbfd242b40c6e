import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from perennial.core.errors import PerennialError
from perennial.local.downloads.cache import cached


def test_concurrent_first_uses_fill_once_and_all_see_the_whole(home):
    fills, together = [], threading.Barrier(8)

    def fill(folder):
        fills.append(folder)
        for number in range(200):
            (folder / f"{number}.jar").touch()

    def use(_):
        together.wait()
        return len(list(cached("thing", fill).glob("*.jar")))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(use, range(8))) == [200] * 8
    assert [folder.parent for folder in fills] == [home / "cache/perennial"]


def test_an_interrupted_download_starts_again_from_nothing(home):
    def interrupted(folder):
        (folder / "half.jar").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("thing", interrupted)
    folder = cached("thing", lambda folder: (folder / "whole.jar").touch())

    assert [jar.name for jar in folder.glob("*.jar")] == ["whole.jar"]


def test_a_cache_that_cannot_be_written_names_the_setting(home):
    (home / "cache").touch()
    with pytest.raises(PerennialError, match="XDG_CACHE_HOME"):
        cached("thing", print)
