"""The socket, and the server that answers on it."""

import errno
import os
import socket

import uvicorn
from starlette.types import ASGIApp

from fitwell.core.errors import FitwellError


def listen(host: str, port: int) -> socket.socket:
    """A listening socket. Port 0 is any that is free."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            message = f"Port {port} of {host} is in use. Stop the program that has it, or give another --port."
        else:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "the name is not known"
            message = f"The service cannot listen on {host}, port {port}: {reason}. Check --host and --port."
        raise FitwellError(message) from None
    # Connections inherit this. Without it, each small answer waits some 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def server(app: ASGIApp) -> uvicorn.Server:
    """A server to `run([listener])`. It keeps no log of requests, whose addresses a client could fill with a row."""
    config = uvicorn.Config(
        app,
        access_log=False,
        log_level="warning",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=10,
    )
    return uvicorn.Server(config)
