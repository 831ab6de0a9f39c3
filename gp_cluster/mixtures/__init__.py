"""Mixtures of Gaussian processes, as models for the fit loop. Each holds R starts of K classes."""
