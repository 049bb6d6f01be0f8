"""The front end for real captures: find each burst, tune to it, and judge it as a whole."""
