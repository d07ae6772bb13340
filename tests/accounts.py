"""Under root, jobs must come from ordinary accounts, and the daemons drop to "condor"."""

import fcntl
import os
import pwd
import subprocess

ALICE, BOB, CAROL = "medic-alice", "medic-bob", "medic-carol"


def make_accounts():
    with open(__file__) as lock:  # the test workers all come here at once
        fcntl.flock(lock, fcntl.LOCK_EX)
        for name in ("condor", ALICE, BOB, CAROL) if os.geteuid() == 0 else ():
            try:
                pwd.getpwnam(name)
            except KeyError:
                subprocess.run(["useradd", "--system", "--no-create-home", name], check=True)
