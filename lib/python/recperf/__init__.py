"""The Python side of recperf."""
