"""Attacks on modulation classifiers."""
