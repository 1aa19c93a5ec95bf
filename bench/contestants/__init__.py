"""The encoders that a benchmark can run, each as a pair of commands."""
