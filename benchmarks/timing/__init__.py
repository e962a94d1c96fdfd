"""The workloads, peers and clocks of benchmarks/speed.py."""
