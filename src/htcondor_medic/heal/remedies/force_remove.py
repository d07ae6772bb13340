"""The remedy for a stuck removal: force the jobs out of the queue."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from htcondor_medic.attributes import JobStatus, Universe, cluster_of, string
from htcondor_medic.condor import actions
from htcondor_medic.condor.address import Address
from htcondor_medic.condor.classads import is_job, literal
from htcondor_medic.errors import Denied, MedicError
from htcondor_medic.faults.stuck_removal import still_in_x
from htcondor_medic.heal.remedy import BaseAction, Outcome, for_second_check, unchanged
from htcondor_medic.model import Symptom
from htcondor_medic.observe import processes, queue
from htcondor_medic.observe.context import PassContext
from htcondor_medic.observe.daemon_calls import MAX_PEERS
from htcondor_medic.observe.probe import ProbeRunner
from htcondor_medic.observe.removed_jobs import REMOVED_JOBS, RemovedJob, read_removed
from htcondor_medic.observe.running_jobs import slots_of_claims
from htcondor_medic.observe.schedd import SCHEDD
from htcondor_medic.observe.slots import claim_of
from htcondor_medic.store.journal import Details, Entry
from htcondor_medic.text import counted, some

_SAFE_TO_FORCE = (
    f"JobStatus == {JobStatus.REMOVED} && ShadowBday isnt undefined"
    f" && !member(JobUniverse, {literal([Universe.SCHEDULER, Universe.GRID, Universe.LOCAL])})"
    " && LeaveJobInQueue =!= true && StageInStart is undefined && StageInFinish is undefined"
)
"""The schedd itself checks this as it acts."""


class Action(BaseAction):
    def __init__(self, context: PassContext, symptoms: Sequence[Symptom]) -> None:
        self._context = context

    def describe(self, symptoms: Sequence[Symptom]) -> str:
        jobs = [job for symptom in symptoms for job in symptom.finding.jobs]
        return f"force {counted(len(jobs), 'removed job')} out of the queue ({some(jobs)})"

    def confirm(self, symptoms: Sequence[Symptom]) -> tuple[list[Symptom], Details]:
        context = for_second_check(self._context)
        if not (schedd := ProbeRunner(context).value(SCHEDD)):
            raise MedicError(context.unchecked[0].why)
        removed = read_removed(context, schedd, f"ClusterId == {int(cluster_of(symptoms[0].finding.jobs[0]))}")
        same = unchanged(context, symptoms, still_in_x, {SCHEDD: schedd, REMOVED_JOBS: removed})
        named = {job for symptom in same for job in symptom.finding.jobs}
        jobs = self._not_being_vacated([job for job in removed.jobs if job.id in named])
        if named and not jobs:
            raise MedicError("the startd is still ending the job, and enforces its vacate time itself")
        return [symptom for symptom in same if symptom.finding.jobs[0] in {job.id for job in jobs}], Details(
            shadows=[job.process.pid for job in jobs if job.process],
            startds=[at for at in _startds(jobs) if (to := Address.parse(at)) and not to.brokered][:MAX_PEERS],
            schedd=symptoms[0].finding.schedd,
        )

    def _not_being_vacated(self, jobs: list[RemovedJob]) -> list[RemovedJob]:
        """The jobs that no startd is still ending.

        A live shadow has told the startd. If that still runs the job, it has granted more time than expected.
        """
        stopped = [job for job in jobs if job.process and job.process.stopped]
        waiting = [job for job in jobs if job not in stopped]
        answers = slots_of_claims(self._context, _startds(waiting)[:MAX_PEERS])

        def has_ended(job: RemovedJob) -> bool:
            address = string(job.ad, "StartdIpAddr")
            slots = answers.get(address)
            if slots is None:  # behind CCB, or not asked on this pass
                return address in _startds(waiting)[:MAX_PEERS]
            return isinstance(slots, MedicError) or slots.get(claim_of(job.ad), {}).get("Activity", "Idle") == "Idle"

        return [*stopped, *filter(has_ended, waiting)]

    def act(self, symptoms: Sequence[Symptom], intent: Entry) -> None:
        config, daemons = self._context.config, self._context.daemons
        cause = symptoms[0].finding.cause
        reason = f"forced out of X by htcondor-medic: the removal was stuck ({cause}) past the vacate time"
        note = [("MedicLastAction", literal(reason)), ("MedicLastActionTime", literal(int(intent["time"])))]

        def force(jobs: Sequence[str]) -> None:
            actions.edit_jobs(config, daemons.own, jobs, note)  # so that it reaches the history
            actions.force_remove(config, daemons.own, f"{is_job(jobs)} && {_SAFE_TO_FORCE}", reason)

        try:
            for batch in actions.batches(intent["jobs"]):
                daemons.call(partial(force, batch))
        except Denied:
            why = "the schedd refuses the hook's account, which QUEUE_SUPER_USERS and ALLOW_WRITE must include"
            raise Denied(why) from None

    def outcome(self, intent: Entry, age: float) -> Outcome | None:
        if age < 2:
            return None
        if stayed := queue.jobs_by_id(self._context.daemons, ("ClusterId", "ProcId"), intent["jobs"]):
            return Outcome(False, f"{counted(len(stayed), 'job')} stayed in the queue")
        shadows = [one for pid in intent["shadows"] if (one := processes.process(pid)) and one.name == "condor_shadow"]
        left = [f"the shadow with pid {shadow.pid}" for shadow in shadows] + self._claims_left(intent)
        return Outcome(True, "the jobs have left the queue" + (f"; left behind: {some(left)}" if left else ""))

    def _claims_left(self, intent: Entry) -> list[str]:
        left = []
        for address, slots in slots_of_claims(self._context, intent["startds"]).items():
            if isinstance(slots, MedicError):
                left.append(f"perhaps a claim at {Address.parse(address)}, whose startd did not answer")
                continue
            left += [
                f"the claim and any process on {slot['Name']} ({slot.get('State')}/{slot.get('Activity')})"
                for slot in slots.values()
                if slot.get("JobId") in intent["jobs"] and slot.get("RemoteScheddName") == intent["schedd"]
            ]
        return left


def _startds(jobs: Sequence[RemovedJob]) -> list[str]:
    return list(dict.fromkeys(string(job.ad, "StartdIpAddr") for job in jobs))
