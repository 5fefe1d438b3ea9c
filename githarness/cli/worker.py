import click

from githarness.cli.serve import require_server_extra


@click.command()
def worker() -> None:
    """Carry out a server's runs. Reads the same GITHARNESS_SERVER_* variables as `serve`."""
    require_server_extra()
    from githarness.server.broker import work

    work()
