"""HTCondor's configuration, daemons, tools and ClassAds. No other package imports the bindings."""
