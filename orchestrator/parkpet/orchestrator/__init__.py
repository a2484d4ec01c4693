"""The reading pipeline, its engines, the gRPC service and its client."""
