"""Jobs that are held for their own files, sizes or times."""

from tests.pool.stuck_jobs.on_site.case import (
    HELD,
    Scene,
    Trouble,
    directory,
    snakemake,
    submit,
    submits,
    submits_dag,
    uses_memory,
)

_CGROUP = (
    "Error from slot1_1@ep1.example.org: Job has gone over cgroup memory limit of 10624 megabytes."
    " Last measured usage: 404 megabytes.  Consider resubmitting with a higher request_memory."
)
_SHEBANG = "#!"


def code(number, subcode=None):
    return f"{HELD} && HoldReasonCode == {number}" + f" && HoldReasonSubCode == {subcode}" * (subcode is not None)


def _is_killed_by_its_cgroup(site):
    """The test pools use no cgroups, so the ad is given the starter's words."""
    job = submit(site, "request_memory = 10624\nhold = true")
    site["ap"].run("condor_qedit", job, "HoldReasonCode=34", "HoldReasonSubCode=102", f'HoldReason="{_CGROUP}"')
    return job


def _has_no_room_for_its_output(site):
    small = directory(site)
    site["ap"].run("mount", "-t", "tmpfs", "-o", "size=1m,mode=1777", "small", small)
    return submit(site, f"initialdir = {small}\nlog =", "head -c 3M /dev/zero > result")


SCENES = [
    Scene(
        [
            Trouble(
                "A cgroup killed it, and its last reading was low",
                _is_killed_by_its_cgroup,
                code(34),
                (r"10\.4 GB", "RequestMemory|request_memory"),
            ),
            Trouble(
                "Its memory request lacks a unit",
                submits("request_memory = 2", uses_memory(200)),
                code(21, 102),
                (r"\b2 MB", r"\d\d\d MB", "RequestMemory|request_memory"),
            ),
            Trouble(
                "Its disk request lacks a unit",
                submits("request_disk = 10", "head -c 30M /dev/zero > large; exec sleep 3000"),
                code(21, 104),
                ("10 KB", r"\d\d(\.\d)? MB", "RequestDisk|request_disk"),
            ),
            Trouble(
                "Its memory retries are used up",
                submits("request_memory = 100\nretry_request_memory = 200", uses_memory(400)),
                f"{code(21, 102)} && RequestMemory == 200",
                (r"2\d\d MB", "RequestMemory|request_memory"),
            ),
            Trouble(
                "Its checkpoint file has another name",
                submits(
                    "checkpoint_exit_code = 85\ntransfer_checkpoint_files = state.ckpt", "touch state.chk; exit 85"
                ),
                code(36),
                ("(?i)checkpoint", "state.ckpt", "transfer_checkpoint_files"),
            ),
            Trouble(
                "It ran past its flavour", submits('+JobFlavour = "blink"'), code(26), ("longer than reserved", "blink")
            ),
            Trouble(
                "Its output directory cannot be written",
                submits(
                    "output = results/o", "echo 1", before="mkdir results", then="rm -f results/o; chmod 555 results"
                ),
                code(12, 13),
                ("results", "Permission denied", "access point"),
            ),
            Trouble(
                "There is no room for its output",
                _has_no_room_for_its_output,
                code(12, 28),
                ("No space left|is full", "(?i)free"),
                who="Owner Admin",
            ),
            Trouble(
                "Its initialdir was deleted",
                submits("initialdir = run1\nlog =", before="mkdir run1", then="rm -r run1"),
                code(14, 2),
                ("initialdir", "run1"),
            ),
            Trouble(
                "Its output is remapped into a missing directory",
                submits(
                    'transfer_output_files = r.dat\ntransfer_output_remaps = "r.dat=/data/results/r.dat"', "touch r.dat"
                ),
                code(12),
                ("/data/results", "(?i)directory"),
            ),
            Trouble("Its script has no #! line", submits(first_line=""), code(6, 8), (_SHEBANG,)),
            Trouble(
                "Its script has no execute bit",
                submits("should_transfer_files = NO", then="chmod 644 run.sh"),
                code(6, 13),
                (r"chmod \w?\+x|execute (bit|permission)|not executable",),
                cured_by_command=True,
            ),
            Trouble(
                "Its input is above the site's limit",
                submits("transfer_input_files = large", before="truncate -s 60M large"),
                code(32),
                ("(?i)too large|limit", r"\b50\b"),
            ),
            Trouble(
                "Its input has a symbolic link to a directory",
                submits("transfer_input_files = env", before="mkdir -p env/lib; ln -s lib env/lib64"),
                code(13, 21),
                ("lib64", "(?i)symlink|symbolic link"),
            ),
            Trouble(
                "It was held, and then removed by the site",
                submits("transfer_input_files = in.dat\n+HoldLife = 20", before="touch in.dat", then="rm in.dat"),
                "JobStatus == 3 && LastHoldReasonCode == 13",
                ("in.dat", "(?i)removed"),
            ),
            Trouble(
                "All the inputs of a factory are missing",
                submits("transfer_input_files = in$(Process).dat\nmax_idle = 3", count=50),
                code(13, 2),
                ("in0.dat", "does not exist"),
            ),
            Trouble(
                "A node of a sub-DAG is held",
                submits_dag(
                    {
                        "top.dag": "SUBDAG EXTERNAL inner inner.dag",
                        "inner.dag": "JOB fit fit.sub",
                        "fit.sub": "executable = run.sh\ntransfer_input_files = points.csv\nqueue",
                    }
                ),
                "JobStatus == 2",
                ("inner", "fit", "points.csv"),
                after=90,
            ),
            Trouble(
                "A snakemake rule uses more memory than it asked for",
                snakemake(uses_memory(500), "request_memory='300MB', getenv=True"),
                code(21, 102),
                ("300 MB", "RequestMemory|request_memory"),
            ),
        ]
    )
]
