"""Both papers' experiments: the plan, its saved cells, and their tables and plots."""
