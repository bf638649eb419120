"""Metrics, the β sweep, choosing β, and comparing policies."""
