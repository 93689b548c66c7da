"""Run folders: what a training keeps, so that it can be resumed, moved and served."""
