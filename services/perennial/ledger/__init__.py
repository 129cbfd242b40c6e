"""Who has spent what: folded from the trajectory topic, and held in Redis, where executors reserve against it."""
