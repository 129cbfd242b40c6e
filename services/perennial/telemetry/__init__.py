"""What the services tell their operators: metrics, health, logs and traces."""
