import pytest

pytestmark = pytest.mark.root


def test_the_nine_promises_hold_under_faults(run):
    assert run.status == 0, run.said
    assert [fault for fault in run.faults if f"| {fault} | 1 |" not in run.said] == []
