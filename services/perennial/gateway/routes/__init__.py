"""The routes, by subject. Each names the role that it needs by the type of its `caller`."""
