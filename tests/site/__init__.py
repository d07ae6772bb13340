"""A pool as real sites run it, for tests and drills. `Site` builds it, and `Workload` keeps healthy jobs in it."""

from tests.site.hosts import Site
from tests.site.policy import BIO_USER, CMS_USER
from tests.site.workload import Workload

__all__ = ["BIO_USER", "CMS_USER", "Site", "Workload"]
