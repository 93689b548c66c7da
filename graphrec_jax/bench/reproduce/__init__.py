"""Both papers' experiments, as comparisons with the published figures beside them."""
