"""Hosts that come and go, which the watcher must not miss. They run no jobs."""

from benchmarks.calm.events import before_start, by_admin
from benchmarks.calm.site import GRACE, PERIOD
from tests.pool import outages

_LONG_ENOUGH = GRACE + 4 * PERIOD


@before_start
def add_hosts(site):
    """The desktop's owner is at it, and it updates far less often than the central manager's configuration says."""
    network = site.network
    network.execute_point("desktop", "START = false\nIS_OWNER = true\nUPDATE_INTERVAL = 50", hooks=site.hooks)
    network.execute_point("pilot", 'START = false\nGLIDEIN_Site = "elsewhere"\nSTARTD_ATTRS = GLIDEIN_Site')
    outages.add_health_check(site["desktop"])
    outages.small_disk(site["desktop"], "execute")


@by_admin
def clean_shutdown(site, chance):
    """A host is shut down for longer than the grace"""
    desktop = site["desktop"]
    with site.stopping(desktop):
        desktop.run("condor_off", "-master", chance.choice(("-graceful", "-fast")))
        site.wait_for(lambda: not desktop.processes(), "the desktop to shut down")
        site.sleep(_LONG_ENOUGH)
        desktop.start()


@by_admin
def pilot_is_killed(site, chance):
    """A pilot is killed, and leaves its ad in the collector"""
    outages.power_off(site["pilot"])
    site.sleep(_LONG_ENOUGH)
    outages.power_on(site["pilot"])


@by_admin
def disk_in_use(site, chance):
    """An execute point's disk is nine tenths full"""
    with outages.filled(site["desktop"], "execute", leave=0.1):
        site.sleep(_LONG_ENOUGH)
