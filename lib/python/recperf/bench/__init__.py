"""What the Python benchmarks share. It imports neither torch nor librecperf.so."""
