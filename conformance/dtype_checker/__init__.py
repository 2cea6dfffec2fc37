"""Checking what a compiler believes about dtypes: its dtype functions and its tables of names."""
