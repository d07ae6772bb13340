"""The commands `cq` and `condor_medic`."""

import gc

gc.set_threshold(100_000)  # at the default, the collections during the imports take a twentieth of a short run
