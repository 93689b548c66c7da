"""The harness behind `bench` and `reproduce`."""
