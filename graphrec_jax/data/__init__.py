"""Files and frames to `Dataset`: reading, cleaning and splitting. Nothing here imports JAX."""
