"""Detects attacked frames and restores them."""
