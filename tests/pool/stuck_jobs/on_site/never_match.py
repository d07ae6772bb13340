"""Jobs that no machine of the site takes."""

from tests.pool.stuck_jobs.on_site.case import IDLE, Scene, Trouble, dask, started_by, submits, uses_memory, write_job
from tests.site.policy import WANTS_GPU

_NONE_HAS_THEM = "properties that no machine"
_OTHER_GROUP = r"(?:add|set) \+?WantFlocking|condor_qedit \S+ WantFlocking|does not set WantFlocking"


def _asks_for_an_interactive_gpu(site):
    return started_by(site, write_job(site, "request_gpus = 1"), "condor_submit -i job.sub")


def _idle(title, description, *says, **more):
    return Trouble(title, submits(description), IDLE, says, cured_by_command=True, **more)


SCENES = [
    Scene(
        [
            _idle("It has not opted in to the GPU machine", "request_gpus = 1", "WantGPULab", false=(_OTHER_GROUP,)),
            _idle(
                "It asks for more GPU memory than any GPU has",
                f"{WANTS_GPU}gpus_minimum_memory = 80G",
                "GPU",
                r"80 GB|81,?920",
                r"39\.4 GB|40,?339",
            ),
            _idle(
                "It asks for two A100s, and the machine has one",
                f"{WANTS_GPU}request_gpus = 2\nrequire_gpus = Capability >= 8.0",
                r"(?i)\b(2|two) GPUs",
                r"(?i)(only|has|most) (1|one)\b|\b1 of\b",
                false=(_NONE_HAS_THEM,),
            ),
            _idle(
                "Its GPU's name is not exact",
                f'{WANTS_GPU}require_gpus = DeviceName == "A100"',
                "NVIDIA A100-SXM4-40GB",
            ),
            _idle(
                "It has an old-style GPU requirement",
                f"{WANTS_GPU}requirements = (CUDACapability >= 7.0)",
                "CUDACapability",
                "(?i)no machine|gpus_minimum_capability|not have",
            ),
            _idle(
                "It asks for more memory than the GPU machine has",
                f"{WANTS_GPU}request_memory = 40GB",
                "40 GB",
                "32 GB",
            ),
            Trouble(
                "A retry's memory has grown out of the pool",
                submits("request_memory = 100\nretry_request_memory = 64GB", uses_memory(200)),
                f"{IDLE} && RequestMemory == 65536",
                ("64 GB", "(?i)retry", "48 GB"),
                false=(_OTHER_GROUP,),
            ),
            _idle(
                "It is too big for the general machine and too small for the big one",
                "request_memory = 64GB",
                "48 GB|128 GB",
                false=(_OTHER_GROUP,),
            ),
            _idle(
                "Its flavour is longer than any machine allows",
                '+JobFlavour = "nextweek"',
                "MaxRuntime|JobFlavour",
                "7 d|604,?800",
                "1 d|24 h|86,?400",
                false=(_OTHER_GROUP,),
            ),
            _idle(
                "Its flavour lacks its quotes",
                "+JobFlavour = workday",
                "JobFlavour",
                "(?i)undefined|quot",
                false=(_OTHER_GROUP,),
            ),
            _idle("A transform requires a retired system for it", '+WantOS = "el7"', "el7", "el9", "WantOS"),
            _idle(
                "A transform turns its memory into cores",
                '+Experiment = "lhc"\nrequest_memory = 45000',
                "45 cores",
                "(?i)transform|the site",
                who="Owner",
            ),
            _idle(
                "It asks for two cores, and its software is only on static slots",
                "request_cpus = 2\nrequirements = HasMatlab\n+WantFlocking = true",
                "2 cores",
                "HasMatlab",
                r"(has|have|most|only) 1\b",
            ),
            _idle("Its software is only on a group's own machine", "requirements = HasMatlab", "WantFlocking"),
            _idle(
                "Its cores are on one machine and its memory on another",
                "request_cpus = 32\nrequest_memory = 200GB",
                "32 cores|200 GB",
                r"\b16\b|48 GB",
            ),
            _idle("It requires a short host name", 'requirements = Machine == "ep1"', r'"ep1\.example\.org"'),
            Trouble(
                "An interactive job has not opted in to the GPUs", _asks_for_an_interactive_gpu, IDLE, ("WantGPULab",)
            ),
            Trouble(
                "A dask worker is too big",
                dask("cores=48, memory='96GB'"),
                IDLE,
                ("48 cores", r"\b40\b", r"89\.4 GB|48 GB|128 GB"),
                cured_by_command=True,
            ),
        ],
        {"ap": "MAX_CONCURRENT_UPLOADS_PER_USER = 0"},
    )
]
