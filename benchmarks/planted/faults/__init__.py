"""The faults, by category."""
