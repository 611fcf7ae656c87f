"""A study from config to run folder: folds, jobs, cache, search and audit."""
