"""A trained model's answers, in indices: predictions, top lists, explanations and scores."""
