"""A host without hooks that has every job held, as its schedd sees it."""

import pytest

from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import ALICE, empty_queue, medic, passes, report
from tests.pool.network import Network, diagnosis


def findings(ap):
    return report(ap, "check", "--cached")["findings"]


class TestHeldJobs:
    def build(self):
        with Network() as network:
            network.central_manager()
            # A failing shadow may wait 5 s for the starter's logs, and a try that outlasts a period counts as good.
            network.access_point(config="MEDIC_PERIOD = 10")
            network.execute_point("bad")
            network.execute_point("good")
            yield network.start()

    @pytest.mark.parametrize(
        ("hidden", "size", "needs"),
        [
            ("software", "1m", "executable = {software}/sleep"),
            ("execute", "64k", "should_transfer_files = yes\ntransfer_input_files = /bin/bash\nrequest_disk = 1"),
        ],
        ids=["a missing mount", "a full EXECUTE"],
    )
    def test_the_host_is_blamed_until_the_admin_clears_it(self, network, hidden, size, needs):
        ap, bad, good = network["ap"], network["bad"], network["good"]
        (software := bad.folder / "software").mkdir(exist_ok=True)
        bad.write("software/sleep", '#!/bin/sh\nexec sleep "$@"\n', 0o755)
        (by_owner,) = ap.submit("hold = true")
        bad.run("mount", "-t", "tmpfs", "-o", f"size={size}", "empty", bad.folder / hidden)
        where = f'requirements = Machine == (ProcId < 4 || Released =?= true ? "{good.name}" : "{bad.name}")'
        held = ap.submit(f"{needs.format(software=software)}\n{where}", count=16)[4:]

        assert diagnosis(ap, held[0], "BlackHole", "JobsHeld")["MedicAdvice"].startswith("Admin:")
        (answer,) = report(ap, "explain", held[0], user=ALICE)["answers"]
        assert (answer["diagnosis"], answer["who"]) == ("BlackHole", "Admin") and bad.name in answer["reason"]
        (finding,) = wait_for(lambda: [one for one in findings(ap) if one["job_count"] == len(held)], "all the jobs")
        ap.run("condor_qedit", "-constraint", "true", "Released", "true")
        ap.run("sh", "-c", finding["command"])
        assert [f"{ad['ClusterId']}.{ad['ProcId']}" for ad in ap.jobs("JobStatus == 5")] == [by_owner]

        empty_queue(ap)
        passes(ap, 2)
        assert [one["id"] for one in findings(ap)] == [finding["id"]]
        bad.run("umount", "--lazy", bad.folder / hidden)
        assert "cleared" in medic(ap, "reopen", bad.name).stdout
        wait_for(lambda: not findings(ap), "the end of the finding")
