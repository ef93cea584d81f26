"""The command line. Each module in `commands` defines one `command`, and imports the library lazily."""

__lazy_modules__ = ["gpuoob.report.formatting"]

import pkgutil
import warnings
from importlib import import_module

import click

from .. import __version__
from ..errors import BackendError, FindingWarning, InputError
from ..report.formatting import escape_control_characters
from . import commands


class _InputException(click.ClickException):
    exit_code = 2


def _show_warning(message: object, *details: object, **options: object) -> None:
    click.echo(f"Warning: {escape_control_characters(str(message))}", err=True)


class _CommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{commands.__name__}.{cmd_name}").command if cmd_name in self.list_commands(ctx) else None

    def invoke(self, ctx: click.Context) -> object:
        try:
            with warnings.catch_warnings(action="ignore", category=FindingWarning):  # reports list their findings
                warnings.showwarning = _show_warning
                return super().invoke(ctx)
        except (InputError, BackendError, MemoryError) as error:
            prefix = "Out of memory. " if isinstance(error, MemoryError) else ""
            raise _InputException(prefix + escape_control_characters(str(error))) from error
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(130)


@click.group(cls=_CommandGroup)
@click.version_option(__version__, prog_name="gpuoob")
def main() -> None:
    """Out-of-bag evaluation of random forests and other bagged ensembles."""
