"""What users do in the calm drill."""

from dataclasses import replace

from benchmarks.calm.endings import (
    FAILS,
    NEVER_RUNS,
    REMOVED,
    REMOVED_WHILE_HELD,
    REMOVED_WHILE_RUNNING,
    RUNS_ONCE,
    SUCCEEDS,
    Ending,
)
from benchmarks.calm.events import by_user
from benchmarks.calm.site import GRACE, SLOW
from tests.pool import forged
from tests.pool.harness import ALICE, BOB, LONG_MAIL

ODD_TEXT = ("Caught signal 11", 'ERROR "x" at line 1 in file y', "%s%n%d", "日本語 josé", "x" * 3000, "\x1b[2J a\\b")


def either(chance):
    return chance.choice(("ap1", "ap2"))


@by_user
def ordinary_jobs(site, chance):
    """Jobs that run for up to a minute, and transfer a file"""
    files = "should_transfer_files = yes\ntransfer_input_files = /etc/passwd"
    site.submit(either(chance), f"arguments = {chance.randint(10, 60)}\n{files}", SUCCEEDS, count=4)


@by_user
def short_jobs(site, chance):
    """Very short jobs from a factory"""
    site.submit(either(chance), "arguments = 0\nmax_materialize = 3", SUCCEEDS, count=12, user=BOB)


@by_user
def kept_claim(site, chance):
    """A claim that the schedd keeps idle"""
    site.submit("ap1", f"arguments = 2\nkeep_claim_idle = {SLOW}\nconcurrency_limits = kept", RUNS_ONCE, on="ep1")


@by_user
def failing_sweep(site, chance):
    """A sweep whose jobs all fail, with retries"""
    site.submit(either(chance), "executable = /bin/false\nmax_retries = 1", FAILS, count=8, user=BOB)


@by_user
def partly_failing_sweep(site, chance):
    """A sweep whose good jobs fill the pool, while those without input pass through one slot"""
    ap, good, bad = either(chance), 3, 12
    script = site.script(ap, f'[ "$1" -lt {good} ] && exec sleep {SLOW}\nsleep 2\nexit 1')
    limited = f"concurrency_limits = {site.new_name()}:{1 / (good + 1)}"
    site.submit(
        ap,
        f"{script}arguments = $(Process)\nmax_retries = 1\n{limited}",
        [SUCCEEDS] * good + [FAILS] * bad,
        count=good + bad,
    )


@by_user
def hold_loop(site, chance):
    """A job with a missing input, held and released eight times"""
    missing = f"should_transfer_files = yes\ntransfer_input_files = {ODD_TEXT[0]} in condor_schedd(1).txt"
    policy = "periodic_release = NumHolds < 8\nperiodic_remove = JobStatus == 5 && NumHolds >= 8"
    site.submit(either(chance), f"{missing}\nskip_filechecks = true\n{policy}", REMOVED_WHILE_HELD, user=BOB)


@by_user
def missing_program(site, chance):
    """Jobs that are held because their program is missing"""
    description = "executable = /missing/program\nskip_filechecks = true\nperiodic_remove = JobStatus == 5"
    site.submit(either(chance), description, REMOVED_WHILE_HELD, count=3, user=BOB)


@by_user
def slow_prepare_hook(site, chance):
    """A slow hook in the shadow, before the job starts"""
    site.submit("ap1", 'arguments = 1\n+HookKeyword = "STAGE"', RUNS_ONCE, on="ep1")


@by_user
def slow_mail(site, chance):
    """A slow mail program, after the job has ended"""
    site.submit("ap1", f"arguments = 1\n{LONG_MAIL}", RUNS_ONCE, on="ep1")


@by_user
def long_vacate(site, chance):
    """A removed job that saves its work, inside a vacate time that depends on the job"""
    saved = site["ap1"].work / f"{site.new_name()}.saved"
    script = site.script("ap1", f"trap 'sleep {SLOW}; touch {saved}; exit' TERM\nwhile :; do sleep 1; done")
    (job,) = site.submit(
        "ap1", f"{script}+WantLongVacate = true", replace(REMOVED_WHILE_RUNNING, leaves=saved), on="ep1"
    )
    site.await_start("ap1", job)
    site.sleep(2)
    site.run("ap1", "condor_rm", job, user=ALICE)


@by_user
def ignored_sigterm(site, chance):
    """A job that ignores SIGTERM is suspended, continued and removed"""
    script = site.script("ap1", "trap '' TERM\nwhile :; do sleep 1; done")
    (job,) = site.submit("ap1", script, Ending(REMOVED, "000 001 010 011 004 009"), on="ep1")
    site.await_start("ap1", job)
    for command, seconds in (("condor_suspend", GRACE + 10), ("condor_continue", 5), ("condor_rm", 0)):
        site.run("ap1", command, job, user=ALICE)
        site.sleep(seconds)


@by_user
def preemption(site, chance):
    """Urgent jobs preempt others, some of which have retirement time"""
    description = f"arguments = 50\n+WantRetirement = {chance.random() < 0.5}"
    jobs = site.submit("ap1", description, SUCCEEDS, count=4, on="ep2")
    site.await_start("ap1", jobs[0])
    site.sleep(5)
    site.submit("ap2", "arguments = 10\n+Urgent = true", SUCCEEDS, count=3, on="ep2", user=BOB)


def submit_dag(site, ap, text, must):
    """The DAG may use the submit files `true`, `slow` and `second-try`, which succeeds on its first retry."""
    host, name = site[ap], site.new_name()
    programs = {
        "true": "/bin/true",
        "slow": f"/bin/sleep\narguments = {SLOW}",
        "second-try": "/usr/bin/test\narguments = $(RETRY) = 1",
    }
    for node, program in programs.items():
        host.write(f"work/{name}-{node}", f"executable = {program}\ntransfer_executable = false\nqueue\n")
    host.write(f"work/{name}.dag", text.replace("{}", f"{name}-"))
    job = site.run(ap, "condor_submit_dag", f"{name}.dag", user=ALICE).split("cluster ")[1].partition(".")[0] + ".0"
    site.expect(ap, job, host.work / f"{name}.dag.dagman.log", must)
    return job


@by_user
def dag(site, chance):
    """A DAG with a retry and a FINAL node"""
    nodes = "JOB A {}true\nJOB B {}second-try\nRETRY B 2\nPARENT A CHILD B\nFINAL Z {}true\n"
    submit_dag(site, either(chance), nodes, SUCCEEDS)


@by_user
def removed_dag(site, chance):
    """A removed DAG whose FINAL node and its script are slow"""
    done = site["ap1"].work / f"{site.new_name()}.final"
    nodes = f"JOB A {{}}slow\nFINAL Z {{}}slow\nSCRIPT POST Z /usr/bin/touch {done}\n"
    job = submit_dag(site, "ap1", nodes, Ending(REMOVED, "000 001 .*009", leaves=done))
    site.wait_for(lambda: site.job("ap1", job).get("DAG_NodesQueued"), "the DAG's first node")
    site.run("ap1", "condor_rm", job, user=ALICE)


@by_user
def odd_text(site, chance):
    """Odd text in a batch name, an attribute, and the reasons for holds and a removal"""
    ap = either(chance)
    names = f'batch_name = {chance.choice(ODD_TEXT[:4])}\n+JobDescription = "{ODD_TEXT[3]}"'
    (job,) = site.submit(ap, f"requirements = false\n{names}", NEVER_RUNS, user=BOB)
    for text in ODD_TEXT:
        site.run(ap, "condor_hold", "-reason", f"{text} {ODD_TEXT[0]}", job, user=BOB)
        site.run(ap, "condor_release", "-reason", text, job, user=BOB)
        site.sleep(7)
    site.run(ap, "condor_rm", "-reason", chance.choice(ODD_TEXT), job, user=BOB)


@by_user
def forged_lines(site, chance):
    """One user writes whole log lines about the idle jobs of another"""
    ep1, ep2, ep3 = (site[name] for name in ("ep1", "ep2", "ep3"))
    idle = site.submit("ap1", f"concurrency_limits = {site.new_name()}:2", NEVER_RUNS, count=8)
    (job,) = site.submit("ap1", "requirements = false", NEVER_RUNS, user=BOB)
    on_exit = forged.as_submit_commands(forged.shadow_lines(idle, ep1, ep3, ep2))
    for _ in range(SLOW // 8):
        site.run("ap1", "condor_hold", "-reason", forged.as_reason(forged.schedd_lines(idle, ep1, ep3)), job, user=BOB)
        site.run("ap1", "condor_release", job, user=BOB)
        site.submit("ap1", f"arguments = 1\n{on_exit}\nperiodic_remove = JobStatus == 5", REMOVED_WHILE_HELD, user=BOB)
        site.sleep(8)
    site.run("ap1", "condor_rm", *idle, job)


@by_user
def refused_admin_commands(site, chance):
    """A user tries commands that only an admin may run"""
    host = site[chance.choice(("ap1", "ep1"))]
    for _ in range(5):
        host.run("condor_reconfig", user=BOB, check=False)
        site.sleep(8)
