"""What each user will choose: a score for every item, the best of them, and their quality."""
