"""Argument parsing and printing. A command imports JAX only once it runs."""
