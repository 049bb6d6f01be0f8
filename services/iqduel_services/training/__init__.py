"""Training of classifiers and their guards."""
