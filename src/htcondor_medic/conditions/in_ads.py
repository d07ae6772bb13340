"""The troubles that a job's own ad can show. `cq` needs this before any rule, so it imports nothing."""

MAY_SHOW_TROUBLE = (
    "(JobStatus == 1 ? NumShadowStarts > 2 : JobStatus != 2 || NumShadowStarts > 2 || DAG_Status == 6"
    " || JobDisconnectedDate isnt undefined || JobCurrentReconnectAttempt > 0)"
)
"""A constraint that is true of every job that is marked for its ad alone, apart from those that have a fault."""

MARK_ATTRIBUTES = (
    *("ClusterId", "ProcId", "Owner", "User", "JobStatus", "JobUniverse", "AutoClusterId", "EnteredCurrentStatus"),
    *("TotalSubmitProcs", "RemoteHost", "LastRemoteHost", "JobCurrentStartDate", "RemoteWallClockTime", "DeferralTime"),
    *("HoldReason", "HoldReasonCode", "HoldReasonSubCode", "LastHoldReason", "LastHoldReasonCode", "NumHolds"),
    *("LastHoldReasonSubCode", "ReleaseReason", "LastReleaseReason", "NumShadowStarts", "NumJobStarts", "NumVacates"),
    *("NumJobCompletions", "NumVacatesByReason", "VacateReason", "VacateReasonCode", "JobMaxRetries", "OnExitRemove"),
    *("CommittedTime", "JobCheckpointNumber", "JobCoolDownExpiration", "ExitCode", "ExitBySignal", "ExitSignal"),
    *("Cmd", "Iwd", "Err", "TransferExecutable", "RequestMemory", "MemoryProvisioned", "MemoryUsage", "RequestDisk"),
    *("ResidentSetSize", "DiskProvisioned", "DiskUsage", "AllowedExecuteDuration", "AllowedJobDuration"),
    *("JobDisconnectedDate", "JobCurrentReconnectAttempt", "JobLeaseDuration", "LastJobLeaseRenewal"),
    *("PeriodicRelease", "DAG_NodesTotal", "DAG_NodesDone", "DAG_Status", "DAG_Address", "Arguments"),
    *("PeriodicHold", "JobMaterializeNextProcId"),
)
"""Enough for every condition that `cq` marks from a job's ad alone."""
