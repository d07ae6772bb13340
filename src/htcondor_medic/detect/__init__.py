"""The faults, and the stages that turn what the probes saw into findings. Nothing here does input or output."""
