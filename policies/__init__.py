"""Searched policies. This folder is installed as `faa.policies`, so that each can be loaded by name."""
