#!/bin/sh
# Both packages run this once installed. When a daemon restarts is the admin's decision, so it only advises.
cat <<'END'
htcondor-medic: if HTCondor is running here without the hooks or the watcher, start them with:
    condor_reconfig
    condor_restart -daemon schedd    # once, and only if this host has a schedd
A schedd reads its cron list only when it starts; running jobs survive its restart. An upgrade needs only the first.
END
