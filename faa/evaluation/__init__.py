"""Metrics, the sweep along the dial, choosing β, and comparing policies."""
