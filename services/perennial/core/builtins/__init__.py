"""Tools that are part of the core, because all that they do is in the trajectory. One file for each family."""
