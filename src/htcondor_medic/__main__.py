"""`python -m htcondor_medic` is `condor_medic`."""

from htcondor_medic.cli.main import main

main()
