"""Networks, and the FiLM layers that make one of them depend on β."""
