"""The Python side of recperf."""

__version__ = "0.2.0"
