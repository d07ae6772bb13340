"""`condor_medic explain`: answers about jobs, slots and faults, for the person who asked."""
