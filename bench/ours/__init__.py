"""Perennial's side of the benchmarks."""
