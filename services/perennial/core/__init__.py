"""The pure core. `fold`, `decide` and `render` hold all agent semantics, with no I/O and no clock."""
