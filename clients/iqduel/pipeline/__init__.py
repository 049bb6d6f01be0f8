"""A file or stream, through a service, to a file or stream."""
