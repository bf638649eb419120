"""One training loop for fold models and final models, with its losses and metrics."""
