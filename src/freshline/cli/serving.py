"""`serve`."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from freshline.cli.options import ConfigOption, config_path
from freshline.cli.output import complain, say
from freshline.cli.working import Labels, work_until_stopped


def serve(
    ctx: typer.Context,
    host: Annotated[
        str,
        typer.Option(
            "--host", metavar="HOST", help="Where to listen. 0.0.0.0 lets other machines in."
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int, typer.Option("--port", metavar="PORT", min=0, max=65535, help="0 takes any free port.")
    ] = 8000,
    url: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The address that people use, if it differs.")
    ] = "",
    certificate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Serve HTTPS with this PEM certificate.")
    ] = None,
    key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The certificate's key, if in another file.")
    ] = None,
    labels: Labels = None,
    config: ConfigOption = None,
) -> None:
    """Run the scheduler, a worker and the web pages in one process.

    Until there is an admin, it prints a one-time link that creates one. In a folder with no
    configuration, the pages lead through writing one.
    """
    from freshline.schedule import LiveConfig, Worker
    from freshline.schedule.outages import telling_of_outage
    from freshline.web.server import Listener
    from freshline.web.site import Site

    live = LiveConfig(config_path(ctx, config), may_be_new=True)
    with live.project, closing(Listener(host, port, url, certificate, key)) as listener:
        worker = Worker(live, labels=labels or ())
        with telling_of_outage(live.project):
            site = Site(live, worker, listener.url)
        with closing(site), listener.serving(site):
            say(f"The pages are at {listener.url}")
            if listener.is_exposed:
                complain("Passwords will cross the network unencrypted. See --certificate.")
            if site.setup_token:
                say(f"Create the admin, once, at {listener.url}/setup?token={site.setup_token}")
            if live.is_new:
                say(f"There is no {live.path} yet. The pages lead the admin through writing it.")
            work_until_stopped(worker)
