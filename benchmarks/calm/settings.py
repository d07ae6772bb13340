"""Settings that are unusual and right, on a host that runs no jobs, and hard work that a schedd can take."""

from benchmarks.calm.events import before_start, by_admin
from benchmarks.calm.site import GRACE, PERIOD

_LONG_ENOUGH = GRACE + 4 * PERIOD
_CLOSED = "START = false\n"
_SLOW_CHECK = """
STARTD_CRON_JOBLIST = $(STARTD_CRON_JOBLIST) SLOW
STARTD_CRON_SLOW_EXECUTABLE = /bin/true
STARTD_CRON_SLOW_PERIOD = 30m
START = MY.ScratchIsMounted == true
"""
_OTHER_SLOTS = "SLOT_TYPE_1 = cpus=1\nNUM_SLOTS_TYPE_1 = 2\nOFFLINE_MACHINE_RESOURCE_GPUs = GPU-b\n"
_NEW_ADDRESSES = ("198.51.100.201", "198.51.100.202")


@before_start
def add_host(site):
    """Its jobs would run as nobody, which is harmless since it shares no file system."""
    config = f"{_CLOSED}UID_DOMAIN = $(FULL_HOSTNAME)\nMACHINE_RESOURCE_GPUs = GPU-a GPU-b"
    host = site.network.execute_point("spare", config, hooks=site.hooks)
    for address in _NEW_ADDRESSES:
        host.run("ip", "address", "add", f"{address}/24", "dev", "eth0")
    site["ap1"].configure("60-shared", "FILESYSTEM_DOMAIN = shared.example.org")
    site["ep1"].configure("60-shared", "FILESYSTEM_DOMAIN = shared.example.org")


@by_admin
def unusual_start(site, chance):
    """A START is undefined on purpose, wants an attribute of the job, or awaits a cron job"""
    host = site["spare"]
    for knobs in (chance.choice(("START = undefined", "START = Experiment == 7", _SLOW_CHECK)), ""):
        host.configure("70-start", knobs)
        host.reconfig()
        site.sleep(_LONG_ENOUGH if knobs else 0)


@by_admin
def new_slots_and_address(site, chance):
    """A host comes back at another address, with other slots and a GPU offline"""
    host = site["spare"]
    with site.stopping(host):
        host.run("condor_off", "-master", "-fast")
        site.wait_for(lambda: not host.processes(), "the host to shut down")
        address = f"NETWORK_INTERFACE = {chance.choice(_NEW_ADDRESSES)}\n"
        host.configure("70-slots", address + chance.choice((_OTHER_SLOTS, "")))
        host.start()
    site.sleep(_LONG_ENOUGH)


@by_admin
def burst_of_submissions(site, chance):
    """Thousands of jobs are submitted on hold, and removed"""
    with site.schedd_to_itself("ap1"):
        (first, *_) = site["ap1"].submit("hold = true", count=3000)
    site.sleep(_LONG_ENOUGH)
    site.run("ap1", "condor_rm", first.partition(".")[0])
