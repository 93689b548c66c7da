"""GraphRec in PyTorch, three ways: the peers that compare.py times. None imports JAX."""
