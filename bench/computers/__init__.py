"""sandboxd's benchmarks, on the template web-app. They need root, and `sandboxd install`."""
