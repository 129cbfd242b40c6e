from perennial.local.class_archive import ClassArchive
from perennial.local.downloads import java
from perennial.local.process import Process


def test_a_later_start_maps_the_archive_that_the_first_one_led_to(tmp_path, monkeypatch):
    program = java()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "a cache"))
    first = ClassArchive(program, tmp_path, tmp_path)
    assert Process([program, first.option, "-version"]).wait(60) == 0
    assert first.build([program], {}).wait(170) == 0

    later = ClassArchive(program, tmp_path, tmp_path)
    assert later.build([program], {}) is None
    assert (
        Process([program, later.option, "-Xshare:on", "-Xlog:cds", "-version"], log=tmp_path / "log").wait(60)
        == 0
    )
    assert "classes.jsa" in (tmp_path / "log").read_text()
