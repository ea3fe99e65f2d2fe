"""Loaders and evaluation protocols for the public recordings, shared by tests and benchmarks."""
