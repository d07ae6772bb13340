"""The only code that talks to HTCondor: its configuration, its daemons, its tools and its ClassAds."""
