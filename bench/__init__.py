"""Benchmarks of Perennial beside its peers. Run them with scripts/bench."""
