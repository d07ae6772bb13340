"""The startd's hook: on a large healthy host, and when a whole pool loses one schedd."""

import contextlib
import re
import socket
import sys
import time
from collections import Counter

from benchmarks.meters import cost, hook, typical
from benchmarks.rows import Row
from htcondor_medic.lab import faults
from htcondor_medic.lab.pool import wait_for
from htcondor_medic.observe.idle_claims import delay
from tests.pool.harness import passes, running_pool, set_knobs

SLOTS = 256
LARGE = (
    f"DAEMON_LIST = MASTER COLLECTOR STARTD\nNUM_CPUS = {SLOTS}\nMEMORY = 262144\nCOLLECTOR_DEBUG = D_COMMAND\n"
    f"NUM_SLOTS_TYPE_1 = {SLOTS}\nSLOT_TYPE_1 = cpus=1\nSLOT_TYPE_1_PARTITIONABLE = false\nMAX_COLLECTOR_LOG = 0\n"
)


def measure():
    yield from large_host()
    yield lost_schedd()


def large_host():
    work = f"Startd pass, {SLOTS} slots"
    with running_pool(LARGE) as pool:
        wait_for(lambda: len(pool.slots('MedicStatus == "OK"')) == SLOTS, "every slot")
        pool.configure("60-no-watcher", "DAEMON_LIST = MASTER COLLECTOR STARTD")  # its queries are not the hook's
        set_knobs(pool, "UPDATE_INTERVAL = 3000")
        passes(pool, 4, "startd")
        before = pool.log("CollectorLog")
        passes(pool, 5, "startd")
        gained = pool.log("CollectorLog")[len(before) :]
        assert "QUERY_STARTD_ADS" in before and "UPDATE_STARTD_AD" in before
        queries, updates = gained.count("Got QUERY"), gained.count("UPDATE_STARTD_AD")
        yield Row(f"{work}: collector queries in 5 passes", str(queries), "", "none", not queries)
        yield Row(f"{work}: collector updates in 5 passes", str(updates), "", "none", not updates)

        ad = pool.run("condor_status", "-long", "-limit", "1").stdout
        added = sum(map(len, re.findall(r"(?m)^(?:Medic\w+|LastUpdate) = .*\n", ad)))
        yield Row(
            f"{work}: added to a healthy slot's ad", f"{added} bytes", f"{len(ad):,} in all", "under 500", added < 500
        )

        set_knobs(pool, "UPDATE_INTERVAL = 3000\nMEDIC_PERIOD = 3000")
        bare = typical(lambda: cost(pool, sys.executable, "-c", "import htcondor2"), 9).cpu
        run = typical(lambda: hook(pool, "startd"), 9)
        assert '? "OK"' in run.output, run.output
        against = f"{bare:.3f} s to import the bindings"
        yield Row(f"{work}: the hook's CPU", f"{run.cpu:.3f} s", against, "at most 3x", run.cpu <= 3 * bare)


def lost_schedd(hosts=1000):
    """One real hook's connections to a silent schedd are counted, and laid over the moments of many hosts."""
    with running_pool("MEDIC_PERIOD = 3000") as pool, socket.create_server(("127.0.0.1", 0)) as silent:
        claims = faults.idle_claims(pool, 4)
        time.sleep(31)  # until the claims are worth a question
        real = (pool.folder / "spool/.schedd_address").read_text()
        address = pool.write("silent", real.replace(re.search(r":(\d+)\?", real)[1], str(silent.getsockname()[1])))
        hook(pool, "startd", SCHEDD_ADDRESS_FILE=address)
        silent.setblocking(False)
        connections = 0
        with contextlib.suppress(BlockingIOError):
            while True:
                silent.accept()[0].close()
                connections += 1
    busiest = max(Counter(int(delay(f"ep{host}.example.org", 60)) for host in range(hosts)).values())
    return Row(
        f"{hosts:,} startds in step lose one schedd (simulated)",
        f"{connections} connections a pass from a host with {len(claims)} claims; at most {busiest} hosts begin"
        " in one second",
        f"{hosts:,} in one second",
        "spread out and bounded",
        0 < connections <= 3 and busiest <= hosts / 10,  # the query, and two that tell why it gets no answer
    )
