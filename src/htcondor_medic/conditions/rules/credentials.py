"""Jobs whose proxy or token is missing or has expired."""

from __future__ import annotations

from htcondor_medic.attributes import Ad, JobStatus, integer, job_id, number, string
from htcondor_medic.conditions.facts import Facts, Files
from htcondor_medic.conditions.job_ad import is_active, status_of
from htcondor_medic.conditions.verdict import Condition, Verdict, held_for
from htcondor_medic.conditions.words import cite, on_host, path_of, quoted, times
from htcondor_medic.facts.holds import Code
from htcondor_medic.model import Advice, Who
from htcondor_medic.text import duration, safe

READS = (
    *("x509userproxy", "x509UserProxyExpiration", "OAuthServicesNeeded", "HoldReason", "HoldReasonCode"),
    *("NumShadowStarts", "NumJobStarts", "JobCurrentStartExecutingDate"),
)

_RENEW = "Make a new one at that path, as with voms-proxy-init."


def missing_proxy(job: Ad, facts: Facts) -> Verdict | None:
    """A job that never starts, and whose proxy file is gone.

    A shadow that cannot read the proxy fails with an error that does not name it, and the job is matched again.
    """
    tries = integer(job, "NumShadowStarts")
    has_run = integer(job, "NumJobStarts") or "JobCurrentStartExecutingDate" in job
    is_trying = (status_of(job) == JobStatus.IDLE or is_active(job)) and tries > 1 and not has_run
    if not is_trying or facts.files.get(job_id(job), Files()).has_proxy is not False:
        return None
    reason = (
        f"Its proxy file {_proxy(job)} does not exist, so it has been given a slot {times(tries)} and never started."
    )
    advice = Advice(Who.OWNER, f"{_RENEW} The job then starts by itself.")
    return Verdict(Condition.RESTARTING, "MissingProxy", False, reason, advice, topic=_proxy(job))


def expired_proxy(job: Ad, facts: Facts) -> Verdict | None:
    if not (is_active(job) and (expired := _expired(job, facts.now))):
        return None
    reason = f"It runs{on_host(job)}, but {expired}. Whatever needs the proxy will fail, such as storing its output."
    advice = Advice(Who.OWNER, f"{_RENEW} HTCondor sends it to the job.")
    return Verdict(
        Condition.RUNNING, "ExpiredProxy", None, reason, advice, cite(job, "x509UserProxyExpiration"), _proxy(job)
    )


def held(job: Ad, facts: Facts) -> Verdict | None:
    if integer(job, "HoldReasonCode") != Code.CorruptedCredential:
        return None
    why = quoted(string(job, "HoldReason") or "no reason was recorded")
    if services := safe(string(job, "OAuthServicesNeeded"), 200):
        reason = f"It needs an OAuth token for {services}, and the access point has none that it can use: {why}"
        advice = (
            f"Get one: condor_submit does so for use_oauth_services = {services}. If that offers no way to sign in,"
            " the access point has no credmon for that service: ask the admin. Then release the job:"
        )
    elif expired := _expired(job, facts.now):
        reason, advice = f"It was held because {expired}: {why}", f"{_RENEW} Then release the job:"
    else:
        reason = f"It was held because its credential is missing or not valid: {why}"
        advice = "Store or renew it, then release the job:"
    return held_for("Credential", Who.OWNER, reason, advice, topic=services)


def _expired(job: Ad, now: float) -> str:
    end = number(job, "x509UserProxyExpiration")
    return f"its proxy {_proxy(job)} expired {duration(now - end)} ago" if 0 < end < now else ""


def _proxy(job: Ad) -> str:
    return safe(path_of(job, "x509userproxy"), 300)
