"""Models compared on the same splits: the runs, their scores, and the tables."""
