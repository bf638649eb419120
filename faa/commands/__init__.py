"""One function for each command, which is also the Python API: load, work, store, report."""
