"""The remedy for a stuck removal: force the jobs out of the queue."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from htcondor_medic.attributes import cluster_of
from htcondor_medic.condor import actions
from htcondor_medic.condor.address import Address
from htcondor_medic.condor.classads import is_job, literal
from htcondor_medic.condor.client import Client
from htcondor_medic.condor.deadline import gather
from htcondor_medic.diagnose.faults import symptoms
from htcondor_medic.diagnose.scene import Scene
from htcondor_medic.errors import Denied, MedicError
from htcondor_medic.heal.remedy import unchanged
from htcondor_medic.logs.history import Ledger
from htcondor_medic.model import Finding
from htcondor_medic.observe import processes, removed_jobs, schedd
from htcondor_medic.observe.context import MAX_PEERS, Look
from htcondor_medic.publish.jobs import BATCH
from htcondor_medic.store.journal import Entry
from htcondor_medic.store.state import Memory
from htcondor_medic.text import counted, some

_SAFE_TO_FORCE = (
    "JobStatus == 3 && ShadowBday isnt undefined && !member(JobUniverse, {7, 9, 12})"
    " && LeaveJobInQueue =!= true && StageInStart is undefined && StageInFinish is undefined"
)
"""The schedd itself checks this as it acts."""


class ForceOut:
    def __init__(self, look: Look, memory: Memory) -> None:
        self._look, self._memory = look, memory

    def describe(self, findings: Sequence[Finding]) -> str:
        jobs = [job for finding in findings for job in finding.jobs]
        return f"force {counted(len(jobs), 'removed job')} out of the queue ({some(jobs)})"

    def confirm(self, findings: Sequence[Finding]) -> tuple[list[Finding], dict[str, object]]:
        look = self._look
        family = processes.Family(look.daemon.address, look.config.path("SCHEDD_LOG"))
        cluster = f"ClusterId == {int(cluster_of(findings[0].jobs[0]))}"
        removed = removed_jobs.removed(look, family, replace(self._memory), cluster)
        same = unchanged(findings, symptoms(Scene(Ledger(live=True), host=look.host, removed=removed)))
        jobs = {job for finding in same for job in finding.jobs}
        doomed = [job for job in removed if job.id in jobs]
        startds = [str(job.ad.get("StartdIpAddr", "")) for job in doomed]
        return same, {
            "shadows": [job.process.pid for job in doomed if job.process],
            "startds": [at for at in dict.fromkeys(startds) if (to := Address.parse(at)) and not to.brokered][
                :MAX_PEERS
            ],
            "schedd": findings[0].schedd,
        }

    def act(self, findings: Sequence[Finding], intent: Entry) -> None:
        daemon = self._look.daemon
        reason = f"forced out of X by htcondor-medic: the removal was stuck ({findings[0].cause}) past the vacate time"
        note = [("MedicLastAction", literal(reason)), ("MedicLastActionTime", literal(int(intent["time"])))]

        def force(client: Client, jobs: Sequence[str]) -> None:
            actions.edit_jobs(self._look.config, daemon, jobs, note)  # so that it reaches the history
            actions.force_remove(self._look.config, daemon, f"{is_job(jobs)} && {_SAFE_TO_FORCE}", reason)

        try:
            for at in range(0, len(intent["jobs"]), BATCH):
                self._look.own(partial(force, jobs=intent["jobs"][at : at + BATCH]))
        except Denied:
            raise Denied(
                "the schedd refuses the hook's account, which QUEUE_SUPER_USERS and ALLOW_WRITE must include"
            ) from None

    def outcome(self, intent: Entry, age: float) -> tuple[bool, str] | None:
        if age < 2:
            return None
        if stayed := schedd.query(self._look, ("ProcId",), is_job(intent["jobs"][: schedd.JOBS_PER_CONSTRAINT])):
            return False, f"{counted(len(stayed), 'job')} stayed in the queue"
        shadows = [one for pid in intent["shadows"] if (one := processes.process(pid)) and one.name == "condor_shadow"]
        left = [f"the shadow with pid {shadow.pid}" for shadow in shadows] + self._claims_left(intent)
        return True, "the jobs have left the queue" + (f"; left behind: {some(left)}" if left else "")

    def _claims_left(self, intent: Entry) -> list[str]:
        look, left = self._look, []
        attributes = ("Name", "State", "Activity", "JobId", "RemoteScheddName")
        calls = {address: partial(look.client.ads, "Startd", attributes, at=address) for address in intent["startds"]}
        for address, slots in gather(look.budget.up_to(look.patience), calls).items():
            if isinstance(slots, MedicError):
                left.append(f"perhaps a claim at {Address.parse(address)}, whose startd did not answer")
                continue
            left += [
                f"the claim and any process on {slot['Name']} ({slot.get('State')}/{slot.get('Activity')})"
                for slot in slots
                if slot.get("JobId") in intent["jobs"] and slot.get("RemoteScheddName") == intent["schedd"]
            ]
        return left
