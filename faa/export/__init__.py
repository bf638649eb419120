"""A trained model as one file that runs without faa."""
