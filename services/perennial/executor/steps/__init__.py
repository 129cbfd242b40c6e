"""Carrying out an intent. Each kind of step turns one into its outcome, and writes nothing to the log."""
