"""`gpuoob info`."""

__lazy_modules__ = ["gpuoob"]

import click

from ... import __version__, backends
from ..options import echo_json, json_option


@click.command("info")
@json_option
def command(as_json: bool) -> None:
    """Show the backends and devices, and why one is unavailable."""
    reason = backends.get_gpu_unavailable_reason()
    devices = {
        "numpy": [backends.CPU.describe()],
        "cupy": [] if reason else [gpu.describe() for gpu in backends.list_gpu_backends()],
    }
    if as_json:
        echo_json({"version": __version__, "devices": devices, "why_no_gpu": reason})
        return
    lines = [f"gpuoob {__version__}", *(f"{name}: {device}" for name in devices for device in devices[name])]
    click.echo("\n".join([*lines, f"cupy: unavailable: {reason}", "auto uses the CPU."] if reason else lines))
