"""The gRPC API: reader.proto and the stubs that `make proto` generates from it."""
