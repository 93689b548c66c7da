"""`RatingModel`, the registry, and one module or folder for each model, baselines too."""
