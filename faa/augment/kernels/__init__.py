"""The operations on pixels: in torch for floats and GPUs, and compiled for 8-bit images on a CPU."""
