"""The site's configuration: its kinds of machine, its groups and its rules for jobs."""

from tests.accounts import ALICE, BOB

BIO_USER, CMS_USER = ALICE, BOB

CENTRAL_MANAGER = """
GROUP_NAMES = group_cms, group_bio
GROUP_QUOTA_DYNAMIC_group_cms = 0.4
GROUP_QUOTA_DYNAMIC_group_bio = 0.6
GROUP_ACCEPT_SURPLUS = true
"""

ACCESS_POINT = f"""
JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) Flavour OperatingSystem Group Cores
JOB_TRANSFORM_Flavour @=end
    REQUIREMENTS JobUniverse == 5
    DEFAULT JobFlavour "longlunch"
    DEFAULT MaxRuntime (JobFlavour == "blink" ? 20 : JobFlavour == "longlunch" ? 7200 : \\
        JobFlavour == "workday" ? 28800 : JobFlavour == "tomorrow" ? 86400 : JobFlavour == "nextweek" ? 604800 : 1200)
@end
JOB_TRANSFORM_OperatingSystem @=end
    REQUIREMENTS JobUniverse == 5
    DEFAULT WantOS "el9"
    SET Requirements ($(MY.Requirements)) && (TARGET.SiteOS == MY.WantOS)
@end
JOB_TRANSFORM_Group @=end
    REQUIREMENTS JobUniverse == 5
    EVALSET AcctGroup Owner == "{CMS_USER}" ? "group_cms" : "group_bio"
    EVALSET AcctGroupUser Owner
    EVALSET AccountingGroup strcat(AcctGroup, ".", Owner)
@end
JOB_TRANSFORM_Cores @=end
    REQUIREMENTS JobUniverse == 5 && Experiment =?= "lhc"
    EVALSET RequestCpus int(ceiling(RequestMemory / 1000.0))
@end

SYSTEM_PERIODIC_HOLD_NAMES = Runtime
SYSTEM_PERIODIC_HOLD_Runtime = JobStatus == 2 && time() - JobCurrentStartDate > MaxRuntime
SYSTEM_PERIODIC_HOLD_Runtime_REASON = strcat("Job runtime longer than reserved (flavour ", JobFlavour, ")")
SYSTEM_PERIODIC_REMOVE = JobStatus == 5 && time() - EnteredCurrentStatus > (HoldLife ?: 86400)
SUBMIT_REQUIREMENT_NAMES = NoEos
SUBMIT_REQUIREMENT_NoEos = !regexp("^/eos/", Cmd)
SUBMIT_REQUIREMENT_NoEos_REASON = "Executables must not be under /eos"
MAX_TRANSFER_INPUT_MB = 50
"""

SUBMITTING = """
JOB_DEFAULT_REQUESTMEMORY = 256
JOB_DEFAULT_REQUESTDISK = 102400
SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES = YES
"""
"""For each host on which users submit."""

EXECUTE_POINT = """
SiteOS = "el9"
MaxJobRuntime = 86400
NodeIsHealthy = true
STARTD_ATTRS = $(STARTD_ATTRS) SiteOS MaxJobRuntime NodeIsHealthy ShutdownAt
SITE_START = (NodeIsHealthy =?= true) && (TARGET.MaxRuntime <= MY.MaxJobRuntime) && \\
    (time() + TARGET.MaxRuntime < MY.ShutdownAt)
START = $(SITE_START)
use POLICY : HOLD_IF_MEMORY_EXCEEDED
use POLICY : HOLD_IF_DISK_EXCEEDED
"""
"""For every kind of machine. Each also has a `ShutdownAt` of its own."""


def general(cores=40, gigabytes=48):
    """A partitionable machine that takes any job within the site's rules."""
    return f"NUM_CPUS = {cores}\nMEMORY = {gigabytes * 1024}\n"


def reserved(project, cores=2):
    """A machine that takes only jobs with `+Project = "PROJECT"`, which the workload never submits."""
    return general(cores, 2 * cores) + f'START = $(SITE_START) && (TARGET.Project =?= "{project}")\n'


GPU = f"""{general(8, 32)}
MACHINE_RESOURCE_INVENTORY_GPUs = /bin/cat $(LOCAL_DIR)/gpus
START = $(SITE_START) && (TARGET.RequestGPUs > 0) && (TARGET.WantGPULab =?= true)
"""

GPU_INVENTORY = """\
DetectedGPUs = "GPU-aaaa0001, GPU-bbbb0001, GPU-bbbb0002"
GPU_aaaa0001 = [id = "GPU-aaaa0001"; DeviceName = "NVIDIA A100-SXM4-40GB"; Capability = 8.0; GlobalMemoryMb = 40339]
GPU_bbbb0001 = [id = "GPU-bbbb0001"; DeviceName = "Tesla T4"; Capability = 7.5; GlobalMemoryMb = 14931]
GPU_bbbb0002 = [id = "GPU-bbbb0002"; DeviceName = "Tesla T4"; Capability = 7.5; GlobalMemoryMb = 14931]
"""

GROUP_OWNED = f"""{general(2, 4)}
NUM_SLOTS_TYPE_1 = 2
SLOT_TYPE_1 = cpus=1, memory=2048
SLOT_TYPE_1_PARTITIONABLE = false
HasMatlab = true
STARTD_ATTRS = $(STARTD_ATTRS) HasMatlab
START = $(SITE_START) && (TARGET.AcctGroup =?= "group_cms" || TARGET.WantFlocking =?= true)
RANK = TARGET.AcctGroup =?= "group_cms"
"""

BIG_MEMORY = f"""{general(16, 512)}
MaxJobRuntime = 259200
START = $(SITE_START) && (TARGET.RequestMemory >= 131072)
"""

MACHINES = {"ep1": general(), "ep2": GPU, "ep3": GROUP_OWNED, "ep4": BIG_MEMORY}

WANTS_GPU = "request_gpus = 1\n+WantGPULab = true\n"
"""Submit commands for a job that the GPU machine takes."""

SHORT_TIMERS = """
PERIODIC_EXPR_INTERVAL = 2
POLLING_INTERVAL = 2
STARTER_UPDATE_INTERVAL = 2
STARTER_INITIAL_UPDATE_INTERVAL = 1
DAGMAN_QUEUE_UPDATE_INTERVAL = 2
"""
"""What makes the site's policies act within seconds, beyond the short timers of every test pool."""
