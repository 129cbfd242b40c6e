"""Checkpoints in the object store, and their copies on this host. All of it blocks, so call it on a thread."""
