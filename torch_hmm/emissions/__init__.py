"""Emission distributions, one to a file. `base.Emissions` says what a new one needs."""
