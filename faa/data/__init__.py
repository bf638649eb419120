"""Image sources, decoded once into arrays, and the splits that we draw from them."""
