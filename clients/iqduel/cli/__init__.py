"""The `iqduel` command: parse, call, print."""
