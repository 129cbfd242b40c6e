"""What is derived from the log for quick reading: projections in Redis, packs in the object store."""
