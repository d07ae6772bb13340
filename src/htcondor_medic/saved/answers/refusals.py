"""The answers for commands that failed with no fault of the pool: mostly submissions that the schedd refused."""

from __future__ import annotations

import re
from typing import NamedTuple

from htcondor_medic.conditions.answers import Answer
from htcondor_medic.conditions.verdict import Condition, Verdict
from htcondor_medic.conditions.words import quoted
from htcondor_medic.logs.tools import NAME_NOT_LISTED
from htcondor_medic.model import Advice, Who
from htcondor_medic.saved.scanner import PastedError

_NOT_UNDERSTOOD = "ToolError"


class _Kind(NamedTuple):
    pattern: str
    diagnosis: str
    cause: str
    who: Who
    what: str
    advice: str


_REFUSED = "Nothing was submitted, because"
_KINDS = (
    _Kind(
        r"MAX_JOBS_PER_SUBMISSION|SUBMIT_MAX_PROCS_IN_CLUSTER|would exceed -maxjobs",
        *(Condition.LIMIT, "JobsPerSubmission", Who.OWNER, f"{_REFUSED} one submission may not have so many jobs"),
        "Submit them in several parts.",
    ),
    _Kind(
        r"MAX_JOBS_PER_OWNER",
        *(Condition.LIMIT, "JobsPerOwner", Who.OWNER, f"{_REFUSED} one user may not have so many jobs in the queue"),
        "Submit fewer, or wait until some have left the queue; held jobs count too. With max_materialize in the submit"
        " file, the schedd makes only so many of the jobs at a time.",
    ),
    _Kind(
        r"MAX_JOBS_SUBMITTED",
        *(Condition.LIMIT, "JobsSubmitted", Who.UNKNOWN, f"{_REFUSED} the schedd's queue would be over its limit"),
        "Submit fewer, or try again later. If the queue stays full, ask the admin.",
    ),
    _Kind(
        r"User \S+ is disabled|User is disabled|Unknown User|new User record|not allowed to own jobs|No OS user",
        *(Condition.REFUSED_BY_POLICY, "User", Who.ADMIN, f"{_REFUSED} the schedd takes no jobs from this account"),
        "If it should, add or enable the account with condor_qusers. The accounts root and condor cannot own jobs.",
    ),
    _Kind(
        r"required job transform|Submit requirement \S+ (?:evaluated to non-boolean|failed to evaluate)",
        *(Condition.REFUSED_BY_POLICY, "SubmitRuleError", Who.UNKNOWN, f"{_REFUSED} a rule of the site gives an error"),
        "The job may lack an attribute that the rule needs. Ask the admin, whose SchedLog names the rule.",
    ),
    _Kind(
        r"Submit requirement \S+ not met|commit job submission into the queue\. ERROR: (?![A-Z]+:\d|Failed to )",
        *(Condition.REFUSED_BY_POLICY, "SubmitRule", Who.OWNER, f"{_REFUSED} a rule of the site refuses the job"),
        "Change the job so that it meets the rule, and submit it again. If the message does not say how, ask the admin"
        " about the schedd's SUBMIT_REQUIREMENT settings.",
    ),
    _Kind(
        r"on Line \d+ of |(?:parse|open) command file|Parse error in expression|No such directory|Executable file "
        r"|access executable file|Can't open \"|any \"queue\" commands|Invalid log file|No 'executable'",
        *(
            Condition.FAILED,
            "SubmitFile",
            Who.OWNER,
            f"{_REFUSED} of an error in the submit file or a file that it names",
        ),
        "Fix that, and submit the job again.",
    ),
    _Kind(
        r"unable to read proxy file|proxy has expired|proxy lifetime too short|[Ii]nvalid proxy",
        *(Condition.FAILED, "SubmitProxy", Who.OWNER, f"{_REFUSED} the X.509 proxy is missing or has run out"),
        "Make a new proxy, check the path in x509userproxy, and submit the job again.",
    ),
    _Kind(
        r"\.(?:condor\.sub|dagman\.log|lib\.out)\" already exists",
        *(Condition.FAILED, "DagFilesExist", Who.OWNER, f"{_REFUSED} the DAG has files from an earlier submission"),
        "Check that the earlier one has left the queue. Then -update_submit goes on from its rescue file, and -force"
        " runs all its nodes again.",
    ),
    _Kind(
        NAME_NOT_LISTED,
        *(Condition.UNEXPLAINED, "NameNotListed", Who.UNKNOWN, "The collector lists no daemon of the name asked for"),
        "Compare -name, -pool or SCHEDD_HOST with the pool's real names. If the name is right, that"
        " daemon is down or does not reach the collector: ask the admin to run condor_medic check on its host.",
    ),
    _Kind(
        r"SECMAN:2011",
        *(Condition.UNEXPLAINED, "ConnectionClosed", Who.UNKNOWN, "The daemon closed the connection to the command"),
        "Either the two share no authentication method that works, or the daemon is too old for the command. Its log"
        " says which. Check your token with condor_token_list, and compare the methods with condor_ping -verbose.",
    ),
)


def answer_for(error: PastedError) -> Answer:
    """An answer that has no jobs. It quotes the error, whether or not that is of a known kind."""
    unknown = _Kind(
        *("", Condition.UNEXPLAINED, _NOT_UNDERSTOOD, Who.UNKNOWN),
        f"{error.tool or 'A command'} gave an error that htcondor-medic does not know",
        "If the message is not about your command or your files, ask the admin.",
    )
    kind = next((kind for kind in _KINDS if re.search(kind.pattern, error.text)), unknown)
    reason, advice = f"{kind.what}: {quoted(error.text)}", Advice(kind.who, kind.advice)
    verdict = Verdict(kind.diagnosis, kind.cause, None, reason, advice, (error.quote.evidence,))
    return Answer(verdict, {}, (), reason, advice)
