"""What the startd and the schedd run as cron jobs."""

import gc

gc.set_threshold(100_000)  # at the default, the collections during the imports take a twentieth of a short run
