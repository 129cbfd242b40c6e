import os
import signal
import sys
import threading

import psutil
import pytest

from perennial.core.errors import PerennialError
from perennial.local.process import Process
from tests.waiting import until_sync


def group(leader):
    """The live members of the process group that `leader` started."""
    members = []
    for process in psutil.process_iter(["status"]):
        try:
            if os.getpgid(process.pid) == leader and process.info["status"] != psutil.STATUS_ZOMBIE:
                members.append(process.pid)
        except ProcessLookupError:
            pass
    return members


def output(log):
    return until_sync(lambda: log.exists() and log.read_text()).strip()


def test_the_pid_is_the_commands_own_and_leads_a_session(tmp_path):
    with Process(["sh", "-c", "echo $$; exec sleep 60"], log=tmp_path / "log") as process:
        assert int(output(tmp_path / "log")) == process.pid == os.getsid(process.pid)
        os.kill(process.pid, signal.SIGKILL)
        assert process.wait(10) == -signal.SIGKILL
        assert not process.alive


def test_arguments_and_variables_arrive_as_given_and_input_is_empty(tmp_path):
    script = "import os, sys; print(sys.argv[1], os.environ['WORD'], repr(sys.stdin.read()))"
    process = Process([sys.executable, "-c", script, "$(a) 'b'"], env={"WORD": "é *"}, log=tmp_path / "log")

    assert process.wait(30) == 0
    assert output(tmp_path / "log") == "$(a) 'b' é * ''"


def test_without_a_log_the_output_is_inherited(capfd):
    Process(["echo", "hello"]).wait(10)

    assert capfd.readouterr().out == "hello\n"


@pytest.mark.parametrize(("on_term", "grace", "status"), [("exit 7", 30, 7), ("", 0.1, -signal.SIGKILL)])
def test_stop_asks_first_then_ends_the_whole_group(tmp_path, on_term, grace, status):
    process = Process(["sh", "-c", f"trap '{on_term}' TERM; sleep 60 & echo up; wait"], log=tmp_path / "log")
    output(tmp_path / "log")
    process.stop(grace)

    assert process.wait(0) == status
    until_sync(lambda: not group(process.pid))


def test_nothing_outlives_a_parent_that_is_killed(tmp_path):
    script = """
import time
from perennial.local.process import Process
child = Process(["sh", "-c", "trap '' TERM; sleep 60 & echo $$; wait"])
time.sleep(60)
"""
    with Process([sys.executable, "-c", script], log=tmp_path / "log") as parent:
        child = int(output(tmp_path / "log"))
        assert len(group(child)) >= 2
        os.kill(parent.pid, signal.SIGKILL)
        until_sync(lambda: not group(child), timeout=10)


def test_it_outlives_the_thread_that_started_it():
    started = []
    thread = threading.Thread(target=lambda: started.append(Process(["sleep", "60"])))
    thread.start()
    thread.join()

    with started[0] as process:
        assert process.wait(0.2) is None


def test_a_missing_program_is_named():
    with pytest.raises(PerennialError, match="no-such-program"):
        Process(["no-such-program"])
