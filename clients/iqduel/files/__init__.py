"""Recordings, which are one run of samples, and data sets, which are separate frames."""
