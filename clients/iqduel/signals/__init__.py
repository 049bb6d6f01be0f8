"""Simulated transmitters, the channel, and a reference receiver."""
