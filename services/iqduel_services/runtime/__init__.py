"""What all three servers share: the work queue, calls and streams, ports and shutdown."""
