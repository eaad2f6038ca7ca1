"""``monai-ext view``"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from monai_ext.errors import InputError


def command(
    scan: Annotated[list[Path], typer.Argument(metavar="SCAN", help="A scan. Any further ones are its channels.")],
    label: Annotated[Path | None, typer.Option(metavar="MASK", help="The true mask, which is outlined.")] = None,
    pred: Annotated[Path | None, typer.Option(metavar="MASK", help="The predicted mask, which is filled.")] = None,
    classes: Annotated[str | None, typer.Option(metavar="A,B,...", help="The name of each value from 0 on.")] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A config whose classes and labels say what the masks hold.")
    ] = None,
    at: Annotated[str | None, typer.Option(metavar="CLASS", help="Start in this class's largest error.")] = None,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="By default any that is free.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in your browser.")] = True,
) -> None:
    """Scroll through a scan and its masks in your browser."""
    print(f"Reading {scan[0]}", file=sys.stderr)
    import threading
    import webbrowser

    from monai_ext.viewer.server import CaseServer
    from monai_ext.viewing.case import record_of_files

    record = record_of_files(scan, label, pred, classes.split(",") if classes else None, config, at)
    try:
        server = CaseServer(record, port)
    except OSError as error:
        raise InputError(f"cannot listen on port {port}: {error.strerror}; choose another --port") from error
    with server:
        print(f"Open {server.address}\nOnly this machine can reach it. Press Ctrl-C to stop.", flush=True)
        if browser:  # Some browsers return only when they are closed.
            threading.Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
        server.serve_forever()
