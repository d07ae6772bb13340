"""cq beside condor_q, on real daemons."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from htcondor_medic.lab.pool import wait_for
from tests.pool.cq_harness import cq, marked_ids, marks, on_terminal, steady
from tests.pool.harness import ALICE, BOB, running_pool, stopped

SECOND_SCHEDD = """
SCHEDD_NAME = first
SECOND = $(SCHEDD)
SECOND_ARGS = -local-name second
SECOND.SCHEDD_NAME = second
SECOND.SPOOL = $(LOCAL_DIR)/run
SECOND.SCHEDD_LOG = $(LOG)/SecondLog
DAEMON_LIST = $(DAEMON_LIST) SECOND
DC_DAEMON_LIST = + SECOND
"""
NODE = "executable = /bin/sleep\narguments = 3600\ntransfer_executable = false\nrequirements = false\nqueue\n"
MARK = re.compile(r" +<- .*|\n +\^ .*")

# Every option in condor_q's manual, some abbreviations, and restrictions.
TABLES = [
    *("", "-batch", "-nobatch", "-nob", "--nobatch", "-dag", "-dag -nobatch", "-run", "-r", "-hold", "-held", "-idle"),
    *("-hold-codes", "-wide", "-w", "-wide:90 -nobatch", "-allusers", "-all", "-global", "-g -nobatch", "-totals"),
    *(
        "-name first@{host}",
        "-n second@{host}",
        "-pool {collector} -name first@{host}",
        f"-submitter {BOB}",
        "-factory",
        "-jobset",
    ),
    *("-schedd-constraint true", "-autocluster", "-cputime", "-currentrun", "-cumulative-time -nobatch", "-expert"),
    *("-grid", "-grid:ec2", "-io", "-limit 3 -nobatch", "-stream-results -nobatch", "-unmatchable", "-jobads ads"),
    *("-nobatch -aaf Owner", "-analyze 2.1", "-better-analyze 2.1", "-better:summary", "-analyze -nouserprios 2.1"),
    *("-analyze -verbose -machine {host} 2.1", "-analyze -mconstraint true 2.1", "-analyze -slotads slots 2.1"),
    *("-reverse-analyze -slotads slots 2.1", "-debug:D_ERROR", "2", "2.1 3", BOB, "-constraint 'ProcId == 1'", "999"),
]
FOR_PROGRAMS = [
    *("-af ClusterId MedicFault", "-autoformat:jh Owner", "-af Owner - 2.1", "-format %d, ProcId", "-pr format"),
    *("-json -attributes MedicFault", "-xml -attributes Owner", "-long -attributes Owner 2.1", "-userlog events"),
    *("-version", "-help", "-help Universe", "-constraint 'a ==' -af Owner"),
]


pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs jobs of two accounts")


def diagnose(pool, *which, fault="ClaimFailure", reason="They match slots on ep7, which refuses every claim."):
    values = {"Fault": fault, "Cause": "Refused", "Reason": reason, "Advice": "Admin: correct START on ep7."}
    pool.run("condor_qedit", *which, *(f'Medic{name}="{value}"' for name, value in values.items()))


@contextlib.contextmanager
def filled_pool():
    """With no hooks, so that nothing marks the jobs that can never match."""
    with running_pool(SECOND_SCHEDD, hooks=False) as pool:
        pool.host = pool.run("condor_config_val", "FULL_HOSTNAME").stdout.strip()
        pool.submit("log = events", count=2)  # 1
        for name in ("sweep é with a long name A", "sweep é with a long name B", "sweep é with a long name A"):
            pool.submit(f"requirements = false\nbatch_name = {name}", count=3)  # 2, 3, 4
        pool.submit("requirements = false", count=2, user=BOB)  # 5
        pool.write("work/node.sub", NODE)
        pool.write("work/inner.dag", "JOB deep node.sub\n")
        pool.write("work/outer.dag", "SUBDAG EXTERNAL inner inner.dag\n")
        pool.run("condor_submit_dag", "outer.dag", user=ALICE)  # 6, with 7 and 8
        wait_for(lambda: len(pool.run("condor_status", "-schedd", "-af", "Name").stdout.split()) == 2, "two schedds")
        pool.run("condor_submit", "-name", f"second@{pool.host}", "node.sub", user=ALICE)
        wait_for(lambda: pool.job("8.0") and len(pool.slots('Activity == "Busy"')) == 2, "the jobs to settle")
        wait_for(lambda: "second@" in pool.run("condor_q", "-global").stdout, "the second schedd's jobs")
        pool.write("work/format", "SELECT\n ClusterId AS ID\n MedicFault AS FAULT\n")
        pool.write("work/slots", pool.run("condor_status", "-long").stdout)
        pool.write("work/ads", pool.run("condor_q", "-long").stdout)
        yield pool


def compare(pool, arguments, agree):
    """A queue's figures may move between two commands, so one agreement in a few tries is enough."""
    collector = pool.run("condor_config_val", "COLLECTOR_HOST").stdout.strip()
    arguments = arguments.format(host=pool.host, collector=collector)
    for _ in range(4):
        theirs, ours = pool.run("condor_q", *shlex.split(arguments), check=False), cq(pool, arguments)
        if agree(steady(theirs.stdout), steady(ours.stdout)) and ours.returncode == theirs.returncode:
            return theirs, ours
    pytest.fail(f"condor_q exited {theirs.returncode}:\n{theirs.stdout}\ncq {ours.returncode}:\n{ours.stdout}")


def main_schedd(pool):
    return int(re.findall(r"\*\* PID = (\d+)", pool.log("SchedLog"))[-1])


class TestWithNothingWrong:
    @pytest.fixture
    def pool(self, request, _shared):
        yield from _shared.lend(request, filled_pool)

    @pytest.mark.parametrize("arguments", [*TABLES, "-bogus", "-name", "-run -idle", "-name nobody@{host}"])
    def test_with_nothing_wrong_the_output_is_condor_qs(self, pool, arguments):
        theirs, ours = compare(pool, arguments, str.__eq__)
        assert theirs.stderr[:40] in ours.stderr

    @pytest.mark.parametrize("columns", [70, 80, 132])
    @pytest.mark.parametrize("view", ["-batch", "-nobatch"])
    def test_on_a_terminal_the_widths_are_condor_qs(self, pool, view, columns):
        theirs, ours = (steady(on_terminal(pool, name, view, columns=columns)) for name in ("condor_q", "cq"))
        assert ours == theirs

    @pytest.mark.parametrize("arguments", ["", "-global", f"-submitter {BOB}"])
    def test_it_says_in_one_line_that_diagnoses_are_missing(self, pool, arguments):
        assert re.fullmatch("cq: diagnoses are missing: .* has not reported .*\n", cq(pool, arguments).stderr)

    def test_a_refusal_is_not_called_unresponsive(self, pool):
        done = cq(pool, user=ALICE, _CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS="KERBEROS")
        assert done.returncode == 1 and "AUTHENTICATE" in done.stderr and "ScheddUnresponsive" not in done.stderr

    def test_a_hung_schedd_is_named_after_a_word_on_the_wait(self, pool):
        with stopped(main_schedd(pool)), ThreadPoolExecutor() as side_by_side:
            done, why = side_by_side.map(lambda arguments: cq(pool, arguments, keep_wait=True), ["", "--why 1.0"])
        assert why.returncode == 3 and "ScheddUnresponsive" in why.stdout and "job_queue.log" in why.stdout
        assert done.returncode == 1
        assert done.stderr.startswith(f"cq: still waiting for the schedd on {pool.host}")
        assert "ScheddUnresponsive" in done.stderr and "Do not delete job_queue.log" in done.stderr

    def test_ctrl_c_during_the_wait_leaves_nothing_behind(self, pool):
        options = {"env": pool.environment, "stderr": subprocess.PIPE, "text": True}
        with stopped(main_schedd(pool)), subprocess.Popen(["cq"], **options) as waiting:
            assert "still waiting" in waiting.stderr.readline()
            waiting.send_signal(signal.SIGINT)
            assert waiting.communicate()[1] == ""
            assert not [line for line in pool.processes().values() if line[0] == "condor_q"]
        assert waiting.returncode == -signal.SIGINT

    def test_a_slow_schedd_is_not_called_unresponsive(self, pool):
        with ThreadPoolExecutor() as side_by_side:
            with stopped(main_schedd(pool)):
                why = side_by_side.submit(cq, pool, "--why 1.0")
                time.sleep(17)  # just within HTCondor's own timeout
            assert why.result().returncode == 0 and why.result().stdout.startswith("Running")

    @pytest.mark.ends_pool
    def test_a_dead_schedd_is_not_called_unresponsive(self, pool):
        with stopped(pool.pid("master")):
            os.kill(main_schedd(pool), signal.SIGKILL)
            done, why = cq(pool), cq(pool, "--why")
        assert why.returncode == 3 and why.stdout.startswith("DaemonDown")
        assert done.returncode == 1 and "Failed to fetch" in done.stderr and "ScheddUnresponsive" not in done.stderr


@pytest.fixture(scope="class")
def faulty():
    with filled_pool() as pool:
        for job in ("1.1", "3.1", "3.2", "8.0"):
            diagnose(pool, job)
        pool.run("condor_hold", "5.0")
        diagnose(pool, "5.0", fault="ShadowException", reason="Its shadow \x1b[2J failed.")
        diagnose(pool, "-name", f"second@{pool.host}", "1.0", fault="BlackHole")
        yield pool


class TestWithFaults:
    """The faults are set by hand here, to put them on just the rows that are hard to find."""

    @pytest.mark.parametrize("arguments", TABLES)
    def test_with_faults_only_marks_and_notes_are_added(self, faulty, arguments):
        def lines(text):
            return [line.rstrip() for line in MARK.sub("", text).split("\n")]

        def agree(theirs, ours):
            rest = iter(lines(ours))
            return all(line in rest for line in lines(theirs))

        _, ours = compare(faulty, arguments, agree)
        assert ours.returncode == 0 and ours.stderr.count("cq: ") == ours.stderr.count(
            "htcondor-medic's hook has not reported"
        )

    @pytest.mark.parametrize("arguments", FOR_PROGRAMS)
    def test_output_for_programs_is_untouched(self, faulty, arguments):
        theirs, ours = compare(faulty, arguments, str.__eq__)
        assert ours.stderr == theirs.stderr and theirs.stdout + theirs.stderr

    def test_batches_are_marked_though_their_ids_interleave_or_their_dags_nest(self, faulty):
        assert [(row[-1], label) for row, label in marks(cq(faulty).stdout)] == [
            ("1.0-1", "ClaimFailure (1 job)"),
            ("3.0-2", "ClaimFailure (2 jobs)"),
            ("5.0-1", "ShadowException (1 job)"),
            ("8.0", "ClaimFailure (1 job)"),
        ]

    @pytest.mark.parametrize(
        ("arguments", "user", "expected"),
        [
            ("-nobatch", None, ["1.1", "3.1", "3.2", "5.0", "8.0"]),
            ("-nobatch", BOB, ["5.0"]),
            ("-nobatch -allusers -constraint 'ProcId == 2'", BOB, ["3.2"]),
            (f"-nobatch {BOB} 3.1", ALICE, ["3.1", "5.0"]),
            ("-run", None, ["1.1"]),
            ("-hold", None, ["5.0"]),
            ("-idle", None, ["3.1", "3.2", "8.0"]),
            ("-dag -nobatch 6", None, ["8.0"]),
            ("-nobatch 6", None, []),
            ("-nobatch -name second@{host}", None, ["1.0"]),
        ],
    )
    def test_just_the_listed_jobs_are_marked(self, faulty, arguments, user, expected):
        output = cq(faulty, arguments.format(host=faulty.host), user).stdout
        assert marked_ids(output) == expected
        assert sum(map(int, re.findall(r"\(Refused\)  (\d+) job", output))) == len(expected)

    @pytest.mark.parametrize("limit", [1, 4, 9, 14])
    def test_a_limit_picks_the_same_jobs_for_the_notes(self, faulty, limit):
        picked = faulty.run("condor_q", "-limit", str(limit), "-af", "MedicFault").stdout.split()
        output = cq(faulty, f"-limit {limit}").stdout
        assert sum(map(int, re.findall(r"\(Refused\)  (\d+) job", output))) == limit - picked.count("undefined")

    def test_each_schedd_has_its_own_diagnoses(self, faulty):
        parts = cq(faulty, "-global -nobatch").stdout.split("-- Schedd: ")[1:]
        assert {part.split()[0]: marked_ids(part) for part in parts} == {
            f"first@{faulty.host}": ["1.1", "3.1", "3.2", "5.0", "8.0"],
            f"second@{faulty.host}": ["1.0"],
        }

    def test_reason_and_advice_stand_once_for_each_cause(self, faulty):
        output = cq(faulty, "-nobatch", ALICE).stdout
        assert "ClaimFailure (Refused)  4 jobs (1.1, 3.1-2, 8.0)" in output
        assert output.count("refuses every claim") == output.count("Admin: correct START") == 1

    def test_the_analysis_gains_what_it_cannot_see(self, faulty):
        assert "cq adds:\n\nClaimFailure (Refused)  1 job (3.1)" in cq(faulty, "-better-analyze 3.1").stdout

    def test_problems_lists_only_the_affected_jobs(self, faulty):
        assert cq(faulty, "--problems -af:j ProcId", BOB).stdout == "5.0 0\n"
        assert "Total for query: 5 jobs" in cq(faulty, "--problems").stdout

    @pytest.mark.parametrize("view", ["-batch", "-nobatch"])
    def test_colour_is_for_terminals_and_marks_fit_80_columns(self, faulty, view):
        assert "\x1b" not in cq(faulty, view).stdout
        assert "\x1b[1;31mClaimFailure" in on_terminal(faulty, "cq", view)
        plain = on_terminal(faulty, "cq", view, NO_COLOR="1")
        assert "\x1b" not in plain and len(marks(plain)) == {"-batch": 4, "-nobatch": 5}[view]
        assert all(len(line) < 80 for line in plain.split("\n") if re.search("Failure|Exception|Admin|They", line))

    def test_it_is_quiet_when_its_reader_has_gone(self, faulty):
        reader, writer = os.pipe()
        os.close(reader)
        with open(writer, "wb") as pipe:
            done = subprocess.run(["cq"], env=faulty.environment, stdout=pipe, stderr=subprocess.PIPE)
        assert (done.returncode, done.stderr) == (0, b"")

    def test_watch_lists_again_until_ctrl_c(self, faulty):
        options = {"env": faulty.environment, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(["cq", "--watch=2", "1"], **options) as watcher:
            rows = (line for line in watcher.stdout if "<- ClaimFailure" in line)
            assert next(rows) and next(rows)
            watcher.send_signal(signal.SIGINT)
            assert "Traceback" not in watcher.communicate()[1]
        assert watcher.returncode == -signal.SIGINT

    def test_watch_keeps_the_header_on_a_small_terminal_and_quits_on_q(self, faulty):
        screen = on_terminal(faulty, "cq", "--watch=600", "-nobatch", "-allusers", keys=(b"more lines", b"q"))
        lines = screen.rpartition("\x1b[2J")[2].rstrip("\n").split("\n")
        assert len(lines) <= 24 and "q to quit" in lines[0] and any(" ID " in line for line in lines[:5])

    def test_condor_medic_q_is_the_same(self, faulty):
        assert marked_ids(faulty.run("condor_medic", "q", "-nobatch", "3").stdout) == ["3.1", "3.2"]
        assert faulty.run("condor_medic", "q", "--help").stdout.startswith("Usage: cq")

    @pytest.fixture(params=[None, '#!/bin/sh\nexec cq --as-condor-q "$@"\n'], ids=["link", "wrapper"])
    def stand_in(self, request, faulty):
        """cq as the first condor_q on PATH. Gives its path, and that PATH."""
        path = faulty.work / "condor_q"
        if request.param:
            faulty.write("work/condor_q", request.param, 0o755)
        else:
            path.symlink_to(faulty.run("sh", "-c", "command -v cq").stdout.strip())
        yield path, f"{faulty.work}:{faulty.environment['PATH']}"
        path.unlink()

    def test_as_condor_q_it_marks_jobs_on_a_terminal(self, faulty, stand_in):
        screen = on_terminal(faulty, stand_in[0], "-nobatch", "3", PATH=stand_in[1], NO_COLOR="1")
        assert marked_ids(screen) == ["3.1", "3.2"] and screen.count("Admin:") == 1

    @pytest.mark.parametrize(
        "arguments",
        ["", "-nobatch 3", "-hold", "-global", "-better-analyze 3.1", "-af Owner", "--help", "--version", "-bogus"],
    )
    def test_as_condor_q_in_a_pipe_it_is_condor_q_byte_for_byte(self, faulty, stand_in, arguments):
        def run(program):
            environment = {**faulty.environment, "PATH": stand_in[1]}
            line = ["condor_q", *arguments.split()]
            done = subprocess.run(line, executable=program, env=environment, capture_output=True)
            return done.returncode, *(re.sub(rb"\d\d:\d\d:\d\d", b"", text) for text in (done.stdout, done.stderr))

        assert run(stand_in[0]) == run(faulty.release / "bin/condor_q")

    @pytest.mark.parametrize("trouble", ["echo broken >&2; exit 1", "exec sleep 600", "echo '\"MedicFault\"'; exit"])
    def test_the_listing_prints_though_our_query_fails_or_hangs(self, faulty, trouble):
        script = f'#!/bin/sh\ncase "$*" in *-json*) {trouble};; esac\nexec {faulty.release}/bin/condor_q "$@"\n'
        wrapper = faulty.write("work/condor_q", script, 0o755)
        done = cq(faulty, "-nobatch 3", keep_wait=True, PATH=f"{faulty.work}:{faulty.environment['PATH']}")
        wrapper.unlink()
        assert done.returncode == 0 and "3 jobs" in done.stdout
        assert re.fullmatch("(cq: still waiting .*\n)?cq: diagnoses are missing: .*\n", done.stderr)
        assert ["sleep", "600", ""] not in faulty.processes().values()


class TestManyMarkedJobs:
    hooks = False

    def test_grouping_by_the_schedd_gives_the_same_marks(self, pool):
        pool.submit("requirements = false", count=3)  # 1
        pool.submit("hold = true", count=600)  # 2
        pool.submit("requirements = false", count=9, user=BOB)  # 3
        pool.run("condor_hold", "3.1", "3.4", "3.8", user=BOB)
        held = [*(f"2.{proc}" for proc in range(600)), "3.1", "3.4", "3.8"]

        def listing(arguments="", user=None):
            """On a busy machine, cq may print the table before its own query is answered."""
            return wait_for(lambda: "Held (" in (text := cq(pool, arguments, user).stdout) and text, "the notes")

        assert [label for _, label in marks(listing("-allusers"))] == ["Held (600 jobs)", "Held (3 jobs)"]
        assert marked_ids(listing("-allusers -nobatch")) == held
        assert sorted(cq(pool, "--stuck -allusers -af:j Owner").stdout.split()[::2]) == sorted(held)
        own = listing(user=ALICE)
        assert "Held (Submitted)  600 jobs (2.0-599)" in own and "ByOwner" not in own


class TestManyMarkedJobsOn23(TestManyMarkedJobs):
    version = "23"
