"""What an agent's author writes with: `Agent`, `Model`, `tool` and `Context`."""
