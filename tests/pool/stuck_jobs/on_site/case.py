"""A case on the site, the ways to make one, and the grade of what its owner is told."""

import contextlib
import json
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Optional

from htcondor_medic.lab import release
from htcondor_medic.lab.pool import wait_for
from tests.pool.cq_harness import cq, marks
from tests.site import BIO_USER, Site

RIGHT, VAGUE, SILENT, WRONG = "right", "vague", "silent", "wrong"
QUIET, FALSE_ALARM = "quiet", "false alarm"
IDLE, RUNNING, HELD, ENDED = "JobStatus == 1", "JobStatus == 2", "JobStatus == 5", "JobStatus == 4"
SLEEPS = "exec sleep 3000"
WORKS = "while :; do head -c 100M /dev/zero | sha1sum >/dev/null; sleep 2; done"
"""It uses enough of a core not to count as idle, on a busy machine too."""

_EVERY_HOST = "MEDIC_PERIOD = 15\nMEDIC_GRACE = 10\nFILESYSTEM_DOMAIN = example.org\nUPDATE_INTERVAL = 5\n"


@dataclass(frozen=True)
class Trouble:
    title: str
    make: Callable
    """Given the site, gives the job's id."""
    proof: str
    """True of the job's ad, in the queue or the history, once the trouble has been made."""
    says: tuple
    """Patterns for the true cause and the step. A right answer matches them all."""
    who: str = "Owner"
    """Those who may be told to act. "Unknown" blames nobody, and always may."""
    false: tuple = ()
    """Patterns for causes that it does not have."""
    waiting_helps: bool = False
    cured_by_command: bool = False
    """If the answer has a command, the job must run after it."""
    after: int = 0
    """The seconds for which it must have lasted."""
    error: str = ""
    """What its error file must have, as proof that it failed for the reason that is meant."""


@dataclass(frozen=True)
class Healthy:
    title: str
    make: Callable
    proof: str
    diagnosis: str = "Running"
    who: str = "Nobody"
    marked: bool = False
    false: tuple = ()
    after: int = 0


class Scene(NamedTuple):
    """Cases that share one site without disturbing each other."""

    cases: list
    configs: Optional[dict] = None
    """By host, further settings."""
    before: Callable = lambda site: None
    """Runs before the site starts."""


@contextlib.contextmanager
def site_for(scene):
    with Site(_EVERY_HOST) as site:
        for host, text in (scene.configs or {}).items():
            site[host].configure("20-scene", text)
        scene.before(site)
        yield site.start()


def grade(case, site, job):
    """Asks once, as the job's owner. Gives the grade, what is amiss, and the answer."""
    ap = site["ap"]
    answer = next(iter(json.loads(cq(ap, f"--why {job} -json", BIO_USER).stdout or "{}").get("answers", ())), None)
    if isinstance(case, Healthy):
        return *_grade_healthy(case, answer, marks(cq(ap, f"-nobatch {job}", BIO_USER).stdout)), answer
    if not answer or (answer["diagnosis"] in ("Running", "Succeeded") and answer["who"] == "Nobody"):
        return SILENT, [], answer
    words = f"{answer['diagnosis']} {answer['reason']} {answer['advice']} {answer['command'] or ''}"
    wrong = [f"it says {found[0]!r}" for pattern in case.false if (found := re.search(pattern, words))]
    wrong += [f"it blames {answer['who']}"] * (answer["who"] not in (*case.who.split(), "Unknown"))
    wrong += ["it says to wait"] * (answer["waiting_helps"] is True and not case.waiting_helps)
    if wrong:
        return WRONG, wrong, answer
    words += "".join(f" {' '.join(group['hosts'])} {group['reason']}" for group in answer.get("machines") or ())
    missing = [f"it does not say {pattern}" for pattern in case.says if not re.search(pattern, words)]
    return (VAGUE if missing else RIGHT), missing, answer


def _grade_healthy(case, answer, marked):
    if not answer:
        return FALSE_ALARM, ["there is no answer"]
    amiss = [f"the diagnosis is {answer['diagnosis']}"] * (not re.fullmatch(case.diagnosis, answer["diagnosis"]))
    amiss += [f"who is {answer['who']}"] * (answer["who"] not in case.who.split())
    amiss += [f"it says {found[0]!r}" for pattern in case.false if (found := re.search(pattern, answer["reason"]))]
    amiss += [f"cq marks it {label}" for _, label in marked if not case.marked]
    return (FALSE_ALARM if amiss else QUIET), amiss


def has(site, job, proof):
    """Whether that is true of the job, in the queue or in the history."""
    cluster, proc = job.split(".")
    which = ("-constraint", f"ClusterId == {cluster} && ProcId == {proc} && ({proof})", "-af", "ProcId")
    tools = (("condor_q", "-allusers"), ("condor_history",))
    return any(site["ap"].run(*tool, *which, check=False).stdout.strip() == proc for tool in tools)


def error_file(site, job):
    """Of a job that has ended."""
    where, name = site["ap"].run("condor_history", job, "-af", "Iwd", "Err").stdout.split()
    return Path(where, name).read_text(errors="replace")


def await_that(site, job, proof, seconds=180):
    wait_for(lambda: has(site, job, proof), f"job {job} to have {proof}", seconds)
    return job


def directory(site):
    """A new one, which every host sees and every user may write."""
    path = site["ap"].work / tempfile.mkdtemp(dir=site["ap"].work)
    path.chmod(0o777)
    return path


def run_in(site, where, line, user=BIO_USER):
    return site["ap"].run("env", "-C", where, "sh", "-ec", line, user=user).stdout


def start_in(site, where, line, user=BIO_USER):
    """Leaves a shell command running on the access point, until the site ends."""
    run_in(site, where, f"setsid sh -c {shlex.quote(line)} >started.log 2>&1 </dev/null &", user)


def write_job(site, description="", script=SLEEPS, count=1, first_line="#!/bin/sh\n", user=BIO_USER):
    """Writes run.sh and job.sub in a new directory, which it gives."""
    where = directory(site)
    description = description.replace("SERVER", f"http://{site['ap'].ip}:8080")
    files = {
        "run.sh": f"{first_line}{script}\n",
        "job.sub": f"executable = run.sh\noutput = out\nerror = err\nlog = log\n{description}\nqueue {count}\n",
    }
    for name, text in files.items():
        site["ap"].run("install", "-m", "755", "/dev/null", where / name, user=user)
        (where / name).write_text(text)
    return where


def submit(site, description="", script=SLEEPS, *, before="true", then="", user=BIO_USER, options="", **more):
    """`before` and `then` are shell commands, in the job's directory. The job is held until `then` is done."""
    where = write_job(site, description + "\nhold = true" * bool(then), script, user=user, **more)
    job = run_in(site, where, f"{before}\ncondor_submit -terse {options} job.sub", user).split()[0]
    if then:
        run_in(site, where, f"{then}\ncondor_release {job}", user)
    return job


def submits(*arguments, **options):
    return lambda site: submit(site, *arguments, **options)


def submits_dag(files, before="true"):
    """`files` has the text of top.dag and the others. job.sub is a job that ends at once."""

    def make(site):
        where = write_job(site, script="sleep 1")
        for name, text in files.items():
            (where / name).write_text(text + "\n")
            (where / name).chmod(0o644)
        return re.search(r"to cluster (\d+)", run_in(site, where, f"{before}\ncondor_submit_dag top.dag"))[1] + ".0"

    return make


def started_by(site, where, line):
    """Starts a program that submits a job from this directory, and gives that job's id."""
    start_in(site, where, line)
    ours = f'regexp("^{where}", Iwd)'

    def find():
        tools = ("condor_q", "condor_history")
        return "".join(site["ap"].run(tool, "-constraint", ours, "-af:j", "Owner").stdout for tool in tools).split()

    return wait_for(find, f"a job from {where}", 240)[0]


def uses_memory(megabytes):
    return f"exec /usr/bin/python3 -c 'import time; x = b\"x\" * {megabytes} * 2**20; time.sleep(3000)'"


def _workflow_tools():
    tools = release.cache_folder() / "workflow-tools"
    if not (tools / "bin/snakemake").exists():
        packages = ("dask-jobqueue", "snakemake", "snakemake-executor-plugin-htcondor")
        subprocess.run(["/usr/bin/python3", "-m", "venv", tools], check=True, umask=0o022)
        subprocess.run([tools / "bin/pip", "install", "--quiet", *packages], check=True, umask=0o022)
    return tools / "bin"


def dask(options, host=None):
    """One worker of dask-jobqueue, whose scheduler listens on the access point's address, or on `host`."""

    def make(site):
        where, listens = directory(site), {"host": host or site["ap"].ip, "dashboard_address": None}
        program = (
            "import time; from dask_jobqueue import HTCondorCluster; "
            f"cluster = HTCondorCluster(processes=1, disk='100MB', log_directory='.', scheduler_options={listens}, "
            f"{options}); cluster.scale(jobs=1); time.sleep(3000)"
        )
        return started_by(site, where, shlex.join([str(_workflow_tools() / "python"), "-c", program]))

    return make


def snakemake(shell, resources):
    """Its job gets a copy of the Python program, and its account has no home. So it is told where things are."""

    def make(site):
        where, packages = directory(site), next(_workflow_tools().parent.glob("lib/*/site-packages"))
        environment = f'"PYTHONPATH={packages} XDG_CACHE_HOME={where}"'
        rule = f"rule one:\n    output: 'done'\n    resources: {resources}, environment={environment!r}\n"
        rule += f"    shell: {shell + '; touch done'!r}\n"
        (where / "Snakefile").write_text(rule)
        (where / "Snakefile").chmod(0o644)
        return started_by(site, where, f"HOME={where} {_workflow_tools()}/snakemake --executor htcondor --jobs 1")

    return make


def in_hours(hours):
    return int(time.time()) + hours * 3600
