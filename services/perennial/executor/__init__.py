"""The executor: it owns partitions, and runs the turns of their agents."""
