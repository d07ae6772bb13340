import os
import time

import pytest

from htcondor_medic.condor.deadline import gather, within
from htcondor_medic.errors import MedicError, TimedOut


def test_each_call_gives_its_result_or_its_failure_and_no_child_is_left(tmp_path):
    def hang():
        (tmp_path / "pid").write_text(str(os.getpid()))
        time.sleep(3600)

    results = gather(
        2, {"large": lambda: bytes(3 << 20), "hangs": hang, "fails": lambda: 1 / 0, "dies": lambda: os._exit(1)}
    )

    assert results["large"] == bytes(3 << 20)
    assert isinstance(results["hangs"], TimedOut)
    assert "ZeroDivisionError" in str(results["fails"]) and "died" in str(results["dies"])
    assert not os.path.exists(f"/proc/{(tmp_path / 'pid').read_text()}")


def test_a_call_with_no_time_left_is_not_taken_for_a_silent_daemon():
    with pytest.raises(MedicError, match="no time left") as caught:
        within(0, lambda: None)
    assert not isinstance(caught.value, TimedOut)
