"""GraphRec as Flax Linen modules."""
