"""Plays a scene: makes its cases, waits until HTCondor's own ads prove them, and then asks about each once."""

import time

from htcondor_medic.errors import MedicError, TimedOut
from htcondor_medic.lab.pool import wait_for
from tests.pool.harness import passes
from tests.pool.stuck_jobs.on_site.case import RIGHT, VAGUE, Trouble, await_that, error_file, grade, has, site_for
from tests.site import BIO_USER

NOT_MADE = "not made"
_RIPE_WITHIN = 300


def play(scene):
    """Gives, for each case, the case, its grade, what is amiss, and the answer."""
    results = {}
    try:
        with site_for(scene) as site:
            jobs = _make(scene.cases, site, results)
            for case, job in jobs.items():
                results[case] = grade(case, site, job)
            for case, job in jobs.items():
                if isinstance(case, Trouble) and case.cured_by_command and results[case][0] == RIGHT:
                    answer = results[case][2]
                    if answer["command"] and (amiss := _try_command(site, job, answer["command"])):
                        results[case] = VAGUE, amiss, answer
    except MedicError as error:
        results = {case: results.get(case, (NOT_MADE, [f"its site failed: {error}"], None)) for case in scene.cases}
    return [(case, *results[case]) for case in scene.cases]


def _make(cases, site, results):
    jobs, ripe_at = {}, 0
    for case in cases:
        try:
            jobs[case], ripe_at = case.make(site), max(ripe_at, time.monotonic() + case.after)
        except MedicError as error:
            results[case] = NOT_MADE, [str(error)], None
    end = time.monotonic() + _RIPE_WITHIN
    for case, job in list(jobs.items()):
        try:
            await_that(site, job, case.proof, end - time.monotonic())
        except TimedOut as error:
            state = (
                "-af",
                "JobStatus",
                "NumShadowStarts",
                "ExitCode",
                "HoldReasonCode",
                "HoldReasonSubCode",
                "HoldReason",
            )
            found = "".join(site["ap"].run(tool, jobs[case], *state).stdout for tool in ("condor_q", "condor_history"))
            results[case] = NOT_MADE, [str(error), found.strip()], None
            del jobs[case]
    time.sleep(max(0, ripe_at - time.monotonic()))
    passes(site["ap"], 3)
    for case, job in list(jobs.items()):
        if isinstance(case, Trouble) and case.error and case.error not in (text := error_file(site, job)):
            results[case] = NOT_MADE, [f"its error file lacks {case.error!r}", text[-600:]], None
            del jobs[case]
    return jobs


def _try_command(site, job, command):
    """The job is removed afterwards, to leave its machine to the next."""
    done = site["ap"].run("sh", "-c", command, user=BIO_USER, check=False)
    try:
        if done.returncode:
            return [f"its command fails: {done.stderr}{done.stdout}"]
        wait_for(lambda: has(site, job, "JobStatus == 2 || JobStatus == 4"), "the cure", 90)
    except TimedOut:
        return ["it does not run after its command"]
    finally:
        site["ap"].run("condor_rm", job, check=False)
    return []
