"""Whose doing a hold or a vacate is, and so whether an execute point can have caused it."""

from __future__ import annotations

import enum
import re

from htcondor_medic.attributes import Ad, integer, string

ATTRIBUTES = ("HoldReasonCode", "HoldReason")
"""What `host_can_have_held` reads."""


class Code(enum.IntEnum):
    """The values of HoldReasonCode and VacateReasonCode, under the names that NumVacatesByReason uses."""

    Unspecified = 0
    UserRequest = 1
    GlobusGramError = 2
    JobPolicy = 3
    CorruptedCredential = 4
    JobPolicyUndefined = 5
    FailedToCreateProcess = 6
    UnableToOpenOutput = 7
    UnableToOpenInput = 8
    UnableToOpenOutputStream = 9
    UnableToOpenInputStream = 10
    InvalidTransferAck = 11
    TransferOutputError = 12
    TransferInputError = 13
    IwdError = 14
    SubmittedOnHold = 15
    SpoolingInput = 16
    JobShadowMismatch = 17
    InvalidTransferGoAhead = 18
    HookPrepareJobFailure = 19
    MissedDeferredExecutionTime = 20
    StartdHeldJob = 21
    UnableToInitUserLog = 22
    FailedToAccessUserAccount = 23
    NoCompatibleShadow = 24
    InvalidCronSettings = 25
    SystemPolicy = 26
    SystemPolicyUndefined = 27
    GlexecChownSandboxToUser = 28
    PrivsepChownSandboxToUser = 29
    GlexecChownSandboxToCondor = 30
    PrivsepChownSandboxToCondor = 31
    MaxTransferInputSizeExceeded = 32
    MaxTransferOutputSizeExceeded = 33
    JobOutOfResources = 34
    InvalidDockerImage = 35
    FailedToCheckpoint = 36
    EC2UserError = 37
    EC2InternalError = 38
    EC2AdminError = 39
    EC2ConnectionProblem = 40
    EC2ServerError = 41
    EC2InstancePotentiallyLostError = 42
    PreScriptFailed = 43
    PostScriptFailed = 44
    SingularityTestFailed = 45
    JobDurationExceeded = 46
    JobExecuteExceeded = 47
    HookShadowPrepareJobFailure = 48
    CannotSwitchPrimaryGroup = 49
    JobPolicyVacate = 1000
    SystemPolicyVacate = 1001
    ShadowException = 1002
    JobNotStarted = 1003
    UserVacateJob = 1004
    JobShouldRequeue = 1005
    FailedToActivateClaim = 1006
    StarterError = 1007
    ReconnectFailed = 1008
    ClaimDeactivated = 1009
    StartdVacateCommand = 1010
    StartdPreemptExpression = 1011
    StartdException = 1012
    StartdShutdown = 1013
    StartdDraining = 1014
    StartdCoalesce = 1015
    StartdHibernate = 1016
    StartdReleaseCommand = 1017
    StartdPreemptingClaimRank = 1018
    StartdPreemptingClaimUserPrio = 1019
    VMError = 1020
    ContainerError = 1021
    ScheddVacate = 1022
    JobRemoved = 1023
    ScratchDirError = 1024
    SuccessfulCheckpoint = 1025
    ActivationRefusedBadRequest = 1026
    ActivationRefusedNoMatch = 1027
    ActivationRefusedStillCleaning = 1028
    ActivationRefusedWorklifeExpired = 1029
    ActivationRefusedPreempted = 1030
    ActivationRefusedBroken = 1031
    ActivationRefusedNotIdle = 1032
    ActivationRefusedUnclaimed = 1033
    ActivationRefusedClaimNotFound = 1034
    ActivationRefusedOldClaim = 1035
    ActivationRefusedUnhealthy = 1036
    StartdRehoming = 1037


FIRST_VACATE_CODE = 1000
"""After a lower code the schedd holds the job, a moment later, unless a policy says otherwise."""


class Source(enum.Enum):
    """Where a hold or a vacate came from."""

    REQUEST = "a person, or the submit file, asked for it"
    POLICY = "a policy or a limit ended a job that was working"
    ACCESS_POINT = "an error on the access point, or in the job's files there"
    RUN = "an error on the execute point, which is either the job's or that host's"
    UNKNOWN = "its code does not say"


_SOURCES = {
    Source.REQUEST: (
        *(Code.UserRequest, Code.SubmittedOnHold, Code.SpoolingInput, Code.UserVacateJob, Code.JobRemoved),
        *(Code.StartdVacateCommand, Code.StartdReleaseCommand, Code.StartdDraining, Code.StartdShutdown),
        *(Code.StartdRehoming, Code.ScheddVacate, Code.SuccessfulCheckpoint),
    ),
    Source.POLICY: (
        *(Code.JobPolicy, Code.JobPolicyUndefined, Code.SystemPolicy, Code.SystemPolicyUndefined, Code.StartdHeldJob),
        *(Code.MissedDeferredExecutionTime, Code.MaxTransferInputSizeExceeded, Code.MaxTransferOutputSizeExceeded),
        *(Code.JobOutOfResources, Code.JobDurationExceeded, Code.JobExecuteExceeded, Code.JobPolicyVacate),
        *(Code.SystemPolicyVacate, Code.StartdPreemptExpression, Code.StartdCoalesce),
        *(Code.StartdHibernate, Code.StartdPreemptingClaimRank, Code.StartdPreemptingClaimUserPrio),
    ),
    Source.ACCESS_POINT: (
        *(Code.CorruptedCredential, Code.IwdError, Code.UnableToInitUserLog, Code.FailedToAccessUserAccount),
        *(Code.NoCompatibleShadow, Code.InvalidCronSettings, Code.HookShadowPrepareJobFailure),
        Code.CannotSwitchPrimaryGroup,
    ),
    Source.RUN: (
        *(Code.FailedToCreateProcess, Code.UnableToOpenOutput, Code.UnableToOpenInput, Code.UnableToOpenOutputStream),
        *(Code.UnableToOpenInputStream, Code.TransferOutputError, Code.TransferInputError, Code.HookPrepareJobFailure),
        *(Code.InvalidDockerImage, Code.SingularityTestFailed, Code.ShadowException, Code.JobNotStarted),
        *(Code.StarterError, Code.VMError, Code.ContainerError, Code.ScratchDirError),
    ),
}
_SOURCE_OF_CODE = {int(code): source for source, codes in _SOURCES.items() for code in codes}

VACATE_ERRORS = {code.name: int(code) for code in (*_SOURCES[Source.RUN], Code.HookShadowPrepareJobFailure)}
"""The reasons for a vacate that are errors: their names in NumVacatesByReason, and their codes."""

_FILE_ERROR = r"(reading from|writing to|write to)(?: file)? (.+?):? \(errno (\d{1,3})\)"


def source_of(code: int, reason: str = "") -> Source:
    """Where the hold or vacate with this code came from. HTCondor's words tell the two sides of a transfer apart."""
    if code == Code.JobPolicy and "OnExitHold" in reason:  # the job exited, and its policy only keeps it in the queue
        return Source.RUN
    if code == Code.IwdError and "Error from " in reason:  # the starter, and not the shadow, could not enter it
        return Source.RUN
    if code == Code.FailedToCreateProcess and has_dos_interpreter(reason):
        return Source.ACCESS_POINT
    is_transfer = code in (Code.TransferInputError, Code.TransferOutputError)
    if is_transfer and (error := file_error(reason)) and error[0] == is_of_input(code, reason):
        return Source.ACCESS_POINT  # input could not be read, or output could not be written
    return _SOURCE_OF_CODE.get(code, Source.UNKNOWN)


def host_can_cause(code: int, reason: str = "") -> bool:
    """Whether a fault of the execute point can lead to this hold or vacate."""
    return source_of(code, reason) is Source.RUN


def host_can_have_held(job: Ad, prefix: str = "") -> bool:
    """`host_can_cause` for the hold in a job's ad. With the prefix "Last", for the hold before its release."""
    return host_can_cause(integer(job, f"{prefix}HoldReasonCode"), string(job, f"{prefix}HoldReason"))


def is_of_input(code: int, reason: str) -> bool:
    """Whether a failed transfer was of input. Before HTCondor 9, the code told the direction of the failing side."""
    if code == Code.TransferInputError:
        return "STARTER at" not in reason.partition("failed to send")[0][-60:]
    sender, failed, _ = reason.partition("failed to send")
    return bool(failed) and "SHADOW at" in sender[-60:] and "Transfer output" not in reason


def file_error(reason: str) -> tuple[bool, str, int] | None:
    """The first file that a failed transfer names: whether it was being read, its path, and the errno."""
    found = re.search(_FILE_ERROR, reason[:2000])
    return (found[1] == "reading from", found[2], int(found[3])) if found else None


def has_dos_interpreter(reason: str) -> bool:
    """Whether the starter says that a script's first line ends in a carriage return."""
    return bool(re.search(r"invalid interpreter \(.*(\r|\^M)", reason[:2000]))
