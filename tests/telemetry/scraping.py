"""Asking a service's endpoints."""

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from perennial.local.server import LOOPBACK, free_port


def free_address():
    return f"{LOOPBACK}:{free_port()}"


async def status(address, path):
    """None if nothing listens."""
    try:
        async with aiohttp.request("GET", f"http://{address}{path}") as response:
            return response.status
    except aiohttp.ClientConnectionError:
        return None


async def scrape(address, name, headers=None):
    """One metric's values, by their labels' values in the order of the labels' names."""
    async with aiohttp.request("GET", f"http://{address}/metrics", headers=headers) as response:
        families = text_string_to_metric_families(await response.text())
    return {
        tuple(value for _, value in sorted(sample.labels.items())): sample.value
        for family in families
        for sample in family.samples
        if sample.name == f"perennial_{name}"
    }
