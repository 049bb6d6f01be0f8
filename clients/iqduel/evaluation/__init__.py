"""Measures a model through the services, and writes the report."""
