"""The same turn on other systems, each tuned as a careful user would tune it."""
