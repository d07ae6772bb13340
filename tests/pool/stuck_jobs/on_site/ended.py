"""Jobs and DAGs that have failed."""

from tests.pool.stuck_jobs.on_site.case import (
    ENDED,
    Scene,
    Trouble,
    dask,
    directory,
    snakemake,
    submit,
    submits,
    submits_dag,
)
from tests.site.hosts import add_apptainer


def exited(code):
    return f"{ENDED} && ExitCode == {code}"


def _runs_in_an_image_without_bash(site):
    image = directory(site)
    copy = "cp --parents -L /bin/sh $(ldd /bin/sh | grep -o '/[^ ]*') ."
    directories = "mkdir -p dev etc proc srv sys tmp .singularity.d/actions"
    passes_its_test = "echo '#!/bin/sh' | install /dev/stdin .singularity.d/actions/test"
    site["ap"].run("env", "-C", image, "sh", "-ec", f"umask 022; {copy}; {directories}; {passes_its_test}")
    return submit(site, f"container_image = {image}/\ntransfer_container = false", first_line="#!/bin/bash\n")


SCENES = [
    Scene(
        [
            Trouble(
                "request_gpu is a typo, so it ran with no GPU",
                submits("request_gpu = 1", "echo 'RuntimeError: No CUDA GPUs are available' >&2; exit 1"),
                exited(1),
                ("No CUDA GPUs", "request_gpus|asked for no GPU"),
            ),
            Trouble(
                "Its image has no bash",
                _runs_in_an_image_without_bash,
                exited(255),
                ("(?i)interpreter|#!|/bin/bash", "(?i)image|container"),
            ),
            Trouble(
                "A child of its script was killed",
                submits(script="sh -c 'kill -9 $$'"),
                exited(137),
                ("signal 9|SIGKILL", "(?i)memory"),
            ),
            Trouble(
                "checkpoint_exit_code was forgotten", submits(script="exit 85"), exited(85), ("checkpoint_exit_code",)
            ),
            Trouble(
                "It met an illegal instruction",
                submits(script="kill -ILL $$"),
                f"{ENDED} && ExitSignal == 4",
                ("SIGILL",),
            ),
            Trouble(
                "A DAG's POST script is not executable",
                submits_dag({"top.dag": "JOB a job.sub\nSCRIPT POST a check.sh", "check.sh": "#!/bin/sh"}),
                exited(1),
                ("POST", "(?i)failed to execute|not executable|could not be (started|run|executed)|execute (bit|perm)"),
            ),
            Trouble(
                "A submit requirement refuses a DAG's node",
                submits_dag(
                    {
                        "top.dag": "JOB a eos.sub",
                        "eos.sub": "executable = /eos/run.sh\ntransfer_executable = false\nqueue",
                    }
                ),
                exited(1),
                ("must not be under /eos",),
            ),
            Trouble(
                "A dask worker cannot reach its scheduler",
                dask("cores=1, memory='1GB', death_timeout=30", host="127.0.0.1"),
                exited(1),
                ("(?i)timed out|timeout|could not connect|failed to start",),
                error="Timed out starting worker",
            ),
            Trouble(
                "A snakemake job has no PATH",
                snakemake("true", "request_memory='1GB'"),
                exited(1),
                (r"\bPATH\b", "getenv|environment"),
                error="KeyError: 'PATH'",
            ),
            Trouble(
                "A snakemake rule's tool is not installed",
                snakemake("samtools view", "request_memory='1GB', getenv=True"),
                exited(1),
                ("samtools: command not found",),
                error="samtools: command not found",
            ),
        ],
        before=lambda site: add_apptainer(site["ep1"]),
    )
]
