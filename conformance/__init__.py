"""Doing it: back ends, packing, workers, judging, shrinking and the front doors."""
