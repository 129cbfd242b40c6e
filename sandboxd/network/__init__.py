"""HTTP in and out of a sandbox: tunnels, the egress proxy and credential gateways."""
