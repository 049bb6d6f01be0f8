"""Clients of the three services."""
