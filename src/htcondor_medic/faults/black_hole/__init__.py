"""BlackHole. Failures alone do not show it: like jobs must run well elsewhere, too often for chance."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from htcondor_medic import commands
from htcondor_medic.attributes import BAD_HOSTS_ATTRIBUTE, Ad, JobStatus, job_order, string
from htcondor_medic.commands import Command
from htcondor_medic.condor.address import host_of
from htcondor_medic.condor.classads import plain
from htcondor_medic.detect.fault import Cause, Explains, Fault, Remedy, Unit
from htcondor_medic.detect.host_failures import own_address
from htcondor_medic.facts.bad_host import FEWEST_JOBS, Standing, standing
from htcondor_medic.facts.holds import host_can_have_held
from htcondor_medic.faults import lost_starter, shadow_exception
from htcondor_medic.faults.black_hole.grants import GRANTED_BEFORE, GRANTS
from htcondor_medic.faults.black_hole.on_host import OWN_FAILURES
from htcondor_medic.faults.black_hole.on_schedd import BAD_HOSTS, PROVEN_BEFORE, BadHost
from htcondor_medic.faults.black_hole.sites import PILOTS, place_of
from htcondor_medic.logs.attempts import KEPT_FOR, FailedAttempt, Failure
from htcondor_medic.logs.failures import Quote
from htcondor_medic.logs.suspects import among_all_jobs, suspects
from htcondor_medic.model import Advice, Blame, Evidence, Finding, Healable, Machine, Reach, Role, Status, Symptom, Who
from htcondor_medic.observe.daemon_logs import SHADOW_LOG
from htcondor_medic.observe.pilot_sites import MAX_NAMED
from htcondor_medic.observe.probe import Observations, ProbeRunner
from htcondor_medic.observe.saved_logs import SAVED_LOGS
from htcondor_medic.observe.schedd import SCHEDD, Schedd
from htcondor_medic.text import counted, duration, job_ranges, safe, safe_name, some

_MOST_RELEASED = 1000
_MAX_LISTED_HOSTS, _MAX_LISTED_USERS = 200, 3
"""A line of a cron job's output must stay under 64 KiB."""

_MOST_SUSPECTS = 10
_LAPSED = f"no job has been tried there for {duration(KEPT_FOR)}"
_CLOSE = "Close {host} to new jobs with START = false"
_TELL_THE_SITE = (
    "Send the nodes and jobs of this finding to the support of {site}. Until it is fixed, keep jobs away from it with"
    " their requirements or DESIRED_Sites."
)
_DETAILS = """\
A job fails at once if it is held for an error, loses its starter or exits with an error within 30 s of starting. Only
the failures since a job last started well on the host count. Like jobs are those of one owner with the same program,
requirements and DAG. A cluster that has run well nowhere else counts as one job, since one mistake can fail all of it,
and not at all if it asks for more than any like job that ran well.

**The odds.** From how like jobs did on other hosts at the same time, Laplace's rule of succession gives the chance
that a healthy host fails so many in a row. The schedd needs five different jobs, and a chance below 1 in 20 times the
number of its jobs that ran well in the last week. If jobs fail independently, a schedd should so have less than one
false finding in 20 weeks; [a simulation](performance.md#false-black-holes) checks that. Three jobs
are enough where the starter itself fails.

**On the host's own slots** the finding stands if the jobs of two owners each prove it, or if three jobs could not start
while `EXECUTE` is missing or read-only or `USER_JOB_WRAPPER` cannot be run. The host reads `STARTD_HISTORY`, and asks
the owners' schedds only after failures of its own. It believes any schedd that the collector lists.

**A site** (`MEDIC_SITE`) is judged as one host, by the same odds, if jobs fail on three or more of its nodes and those
are most of them. A finding on a pilot ends when it leaves; one on a site with no pilot, an hour after the last failure.

**It ends** when a job that started after the failures runs well there, with `condor_medic reopen`, or 24 hours after
the last failure.

**In saved logs** only the jobs of one cluster are known to be alike. A host that fails cluster after cluster while
others run well is named as not checked."""


def _explains(hole: Finding, other: Finding) -> bool:
    """Whether the other finding is of jobs that restart on that host.

    Over saved logs the other findings stay, since only they quote the errors.
    """
    restarts = other.fault in (lost_starter.FAULT.name, shadow_exception.FAULT.name)
    return restarts and other.host in hole.hosts and (hole.schedd is not None or not hole.jobs)


FAULT = Fault(
    name="BlackHole",
    means="Jobs fail at once on one host, while like jobs run well on others.",
    quiet_for="short jobs; bad inputs; jobs that fail everywhere; one host that happens to get all the work",
    blames=Blame.HOST_OR_SCHEDD,
    reaches=Reach.FAILED_ON_HOST,
    explains=Explains(_explains, takes_jobs=True),
    remedies={
        Role.SCHEDD: Remedy("steer", "steers the jobs that failed there, and their idle siblings, to others", Unit.JOB),
        Role.STARTD: Remedy(
            "quarantine", "closes the host to new jobs, given `install --quarantine`", waits=False, can_fail=False
        ),
    },
    details=_DETAILS,
    causes={
        Failure.SCRATCH_DIR.value: Cause(
            "Jobs fail on {host}, whose starter cannot make their scratch directories.",
            f"{_CLOSE}, and check that its EXECUTE is writable and the disk is not full.",
        ),
        Failure.NO_CONNECTION_BACK.value: Cause(
            "Jobs that run elsewhere fail on {host}, which cannot connect back to {own_address} for their files.",
            f"{_CLOSE}, and open the firewall from it to {{own_address}}.",
        ),
        Failure.STARTER_DIES.value: Cause(
            "Jobs fail on {host}, where the starter dies, not the job.",
            f"{_CLOSE}, and read its StarterLogs; check USER_JOB_WRAPPER first.",
        ),
        Failure.STARTER_ERROR.value: Cause(
            "Jobs that run elsewhere fail on {host}, on an error from the starter.",
            f"{_CLOSE}, and read its StarterLogs.",
        ),
        Failure.HELD.value: Cause(
            "Jobs are held within seconds of starting on {host}, while like jobs run well elsewhere.",
            f"{_CLOSE}. The hold reasons say what fails; check its disk, mounts and container runtime.",
        ),
        Failure.EXIT.value: Cause(
            "Jobs exit with an error within seconds on {host}, while like jobs run well elsewhere.",
            f"{_CLOSE}, and check its USER_JOB_WRAPPER, mounts and software.",
        ),
        "Site": Cause(
            "Jobs fail at once on most pilots of the site {site}, while like jobs run well elsewhere.", _TELL_THE_SITE
        ),
        "CommonCause": Cause(
            "Jobs fail at once on {hosts}, which is more than may be closed. The cause is probably a common one.",
            "Check what these machines share: a file server, an image, or a change to their configuration.",
        ),
    },
)


@FAULT.rule(Role.SCHEDD, needs=[SCHEDD, SHADOW_LOG, PROVEN_BEFORE, PILOTS, BAD_HOSTS])
def _fails_this_schedds_jobs(seen: Observations) -> Iterator[Symptom]:
    schedd = seen[SCHEDD]
    _note_lapsed(seen, set(seen[PROVEN_BEFORE]) - {bad.host for bad in seen[BAD_HOSTS]})
    site_of, bad_sites = seen[PILOTS].site_of, {bad.host for bad in seen[BAD_HOSTS] if bad.nodes}
    for bad in sorted(seen[BAD_HOSTS], key=lambda bad: not bad.nodes):
        # A job that has since started on another host is no longer affected.
        waiting = {job for job, ad in bad.queued.items() if ad.get("JobStatus") in (JobStatus.IDLE, JobStatus.HELD)}
        waiting |= {job for job, ad in bad.queued.items() if str(ad.get("RemoteHost")).endswith(f"@{bad.host}")}
        to_heal = {*bad.siblings, *(job for job in waiting if bad.queued[job].get("User") in bad.users)}
        symptom = _symptom(bad, schedd)
        if site := site_of.get([*bad.nodes, bad.host][0]):
            symptom = _at_site(symptom, bad, site, is_shared=place_of(site) in bad_sites)
        yield symptom._replace(
            unmarked_jobs=frozenset({attempt.job for attempt in bad.failed} - waiting),
            healable=Healable(tuple(sorted(to_heal, key=job_order))) if to_heal else None,
        )


def _at_site(symptom: Symptom, bad: BadHost, site: str, *, is_shared: bool) -> Symptom:
    """Words a symptom for an admin who cannot touch the node. A bad site's bad nodes join its finding."""
    host = [*bad.nodes, bad.host][0]
    of_site = FAULT.finding("Site", host, {"site": site})
    finding = replace(symptom.finding, advice=of_site.advice)
    if not is_shared:
        return symptom._replace(
            finding=replace(finding, reason=f"{finding.reason} It is a pilot at {safe_name(site)}.")
        )
    finding = replace(finding, cause=of_site.cause, host=of_site.host, reason=of_site.reason, site=safe_name(site))
    if not bad.nodes:
        return symptom._replace(finding=replace(finding, count=0))
    tally = f"{len(bad.failed):,} failures in a row on {len(bad.nodes):,} nodes: {some(list(bad.nodes), 6)}"
    evidence = (Evidence("ShadowLog", None, safe(tally)), *finding.evidence)
    machines = tuple(Machine(safe_name(node)) for node in bad.nodes[:MAX_NAMED])
    return symptom._replace(finding=replace(finding, evidence=evidence, machines=machines))


def _note_lapsed(seen: Observations, hosts: Iterable[str]) -> None:
    for host in hosts:
        if host in seen[PILOTS].gone:  # the host of a site's finding is whichever failed last
            seen.not_retested(FAULT.name, host if host in seen[PILOTS].site_of else None, "the pilots there have left")
        elif host not in seen[SHADOW_LOG].attempts.hosts and " " not in host:
            seen.not_retested(FAULT.name, host, _LAPSED)


@FAULT.publishes(Role.SCHEDD)
def _for_the_execute_points(probes: ProbeRunner) -> dict[str, object]:
    """Lists the users whose jobs prove each bad host. Each host's own finding waits for the grace."""
    worst = sorted((bad for bad in probes.value(BAD_HOSTS) or () if bad.users), key=lambda bad: -len(bad.failed))
    listed = [
        {"Host": plain(bad.host), "Cause": bad.cause.value, "Users": list(map(plain, bad.users[:_MAX_LISTED_USERS]))}
        for bad in sorted(worst[:_MAX_LISTED_HOSTS], key=lambda bad: bad.host)
    ]
    return {BAD_HOSTS_ATTRIBUTE: listed}


@FAULT.rule(Role.STARTD, needs=[OWN_FAILURES])
def _fails_everyones_jobs(seen: Observations) -> Iterator[Symptom]:
    node = seen[OWN_FAILURES]
    if node.has_lapsed:
        seen.not_retested(FAULT.name, seen.host, _LAPSED)
    if proof := node.proof:
        finding = FAULT.finding(
            proof["cause"],
            seen.host,
            own_address(None),
            also=[f"The proof: {proof['evidence']}."],
            daemon="startd",
            severity=Status.CRITICAL,
            since=int(proof["since"]),
            count=proof["failures"],
        )
        more = "condor_medic check on the access points lists the jobs. Once it is fixed, run condor_medic reopen here."
        healable = Healable() if node.may_close else None
        yield Symptom(
            finding, f"since {int(proof['since'])}", healable=healable, advice_on_jobs=Advice(Who.ADMIN, more)
        )


@FAULT.publishes(Role.STARTD)
def _for_the_schedds(probes: ProbeRunner) -> dict[str, object]:
    node = probes.value(OWN_FAILURES)
    return {"MedicReopenedAt": int(node.reopened_at)} if node and node.reopened_at else {}


@FAULT.rule(Role.WATCHER, needs=[GRANTS], tracked=False)
def _too_many_to_close(seen: Observations) -> Iterator[Symptom]:
    grants = seen[GRANTS]
    hosts = sorted([*grants.granted, *grants.refused])
    if grants.refused and hosts[1:]:
        facts = {"hosts": f"{len(hosts):,} of {grants.machines:,} machines ({some(hosts, 3)})"}
        machines = tuple(map(Machine, hosts))
        yield Symptom(
            FAULT.finding(
                "CommonCause", hosts[0], facts, severity=Status.CRITICAL, since=grants.since, machines=machines
            )
        )


@FAULT.publishes(Role.WATCHER)
def _granted(probes: ProbeRunner) -> dict[str, object]:
    """Lists the hosts that may close.

    A pass that cannot count the machines grants nothing new, and takes nothing back.
    """
    grants = probes.value(GRANTS)
    return {"MedicGranted": (grants.granted if grants else probes.value(GRANTED_BEFORE)) or None}


@FAULT.rule(Role.SAVED_LOGS, needs=[SAVED_LOGS])
def _in_saved_logs(seen: Observations) -> Iterator[Symptom]:
    attempts, undecided = seen[SAVED_LOGS].attempts, []
    for suspect in suspects(attempts):
        if suspect.standing is Standing.BAD:
            lines, failed = attempts.hosts[suspect.host].lines, _each_once(suspect.failed)
            last_seen = int(max(one.ended for one in failed)) if all(line.dated for line in lines) else None
            yield _symptom(BadHost(suspect.host, failed, lines), None).with_finding(last_seen=last_seen)
        elif suspect.trials >= FEWEST_JOBS:
            undecided.append(suspect)
    for suspect in sorted(undecided, key=lambda one: -one.trials)[:_MOST_SUSPECTS]:
        comparison = among_all_jobs(attempts, suspect)
        if standing([comparison], attempts.good_runs) is Standing.BAD:
            here, failed_elsewhere, well = comparison
            seen.mark_unchecked(
                f"whether {suspect.host} is a black hole",
                f"the jobs of {here:,} clusters in a row failed at once there, and elsewhere {failed_elsewhere:,} of"
                f" {failed_elsewhere + well:,} did. The log does not say whether those jobs are alike. Run"
                " condor_medic check on the access point, or read that host's StarterLogs",
            )


def _each_once(failed: Sequence[FailedAttempt]) -> list[FailedAttempt]:
    """Drops the repeats of a failure. A job's own log, its DAG's log and the ShadowLog all show the same failure."""
    once, last_ended = [], dict[str, float]()
    for attempt in failed:
        if attempt.time >= last_ended.get(attempt.job, 0) and attempt.ended != last_ended.get(attempt.job):
            once.append(attempt)
            last_ended[attempt.job] = attempt.ended
    return once


def _symptom(bad: BadHost, schedd: Schedd | None) -> Symptom:
    last_way = {attempt.job: attempt.how for attempt in bad.failed}
    finding = FAULT.finding(
        bad.cause.value,
        bad.host,
        own_address(schedd),
        daemon="startd",
        severity=Status.CRITICAL,
        schedd=schedd.name if schedd else None,
        jobs=tuple(sorted(last_way, key=job_order)),
        since=int(bad.failed[0].time) if all(line.dated for line in bad.lines) else None,
        count=len(bad.failed),
        evidence=tuple(Quote.of(line).evidence for line in bad.lines),
    )
    return Symptom(finding, f"{bad.host} startd", advice_on_jobs=_on_jobs(bad, last_way, finding.schedd))


def _on_jobs(bad: BadHost, last_way: Mapping[str, Failure], schedd: str | None) -> Advice | None:
    """What to do with the failed jobs. The command names its schedd, since a finding is also read on other hosts."""
    ended = [job for job, how in last_way.items() if how is Failure.EXIT and job not in bad.queued]
    held = sorted((job for job, ad in bad.queued.items() if _was_held_by(bad.nodes or [bad.host], ad)), key=job_order)
    steps = [f"These jobs must be submitted again: {some(job_ranges(ended), 12)}."] if ended else []
    release: tuple[Command, ...] = ()
    if schedd and 0 < len(held) <= _MOST_RELEASED:
        steps.append(f"When it is fixed, release the {counted(len(held), 'job')} that it held.")
        release = commands.filled(commands.RELEASE(), held, "", commands.Target(schedd))
    elif held or Failure.HELD in last_way.values():
        steps.append("When it is fixed, release the jobs that it held.")
    return Advice(Who.ADMIN, " ".join(steps), release) if steps else None


def _was_held_by(hosts: Sequence[str], job: Ad) -> bool:
    is_held = job.get("JobStatus") == JobStatus.HELD and host_can_have_held(job)
    return is_held and host_of(string(job, "LastRemoteHost")) in hosts
