"""Other people's classifiers as models, one module for each format of file."""
