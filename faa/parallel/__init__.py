"""Running independent units of work, in this process or on Ray Tune."""
