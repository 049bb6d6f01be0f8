"""The three servicers and what they share: all that knows gRPC."""
