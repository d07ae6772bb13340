# shellcheck shell=sh
# Makes condor_q mean cq in interactive shells. Scripts and pipes keep the real condor_q, and so does "\condor_q".
# To opt in, copy this file to /etc/profile.d. A user opts out with "unalias condor_q".
case $- in
*i*)
    if command -v condor_medic >/dev/null 2>&1; then
        # "command" passes over the alias cq=condor_q that many people already have.
        alias condor_q='command cq --as-condor-q'
    fi
    ;;
esac
