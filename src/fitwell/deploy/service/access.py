"""Who may ask: anyone on this machine, or else whoever has the token."""

import os
import re
from hashlib import sha256
from hmac import compare_digest
from ipaddress import ip_address
from pathlib import Path

from fitwell.core.errors import FitwellError
from fitwell.deploy.service.refusal import Refusal

TOKEN_VARIABLE = "FITWELL_TOKEN"  # the environment keeps a token out of the command line, which others can list

_SHORTEST = 16  # characters; so many random ones cannot be guessed by trying
# A Host header: a name, or an IPv6 address in brackets, and any port.
_HOST = re.compile(r"(?:\[([^\]]+)\]|([^:]+))(?::[0-9]*)?")
# Ends the messages about a token.
_MAKE_ONE = 'Make one with: python -c "import secrets; print(secrets.token_urlsafe())"'


def is_loopback(host: str) -> bool:
    """By its spelling alone: what a name resolves to is in the hands of whoever owns it."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def token_for(host: str, file: Path | None = None) -> str | None:
    """The token in the file, or else in the environment. Only a loopback address may go without one."""
    try:
        token = file.read_text(encoding="utf-8-sig", errors="replace") if file else os.environ.get(TOKEN_VARIABLE)
    except OSError as error:
        raise FitwellError(f"The token file `{file}` cannot be read: {error.strerror}.") from None
    if token is None:
        if is_loopback(host):
            return None
        raise FitwellError(
            f"Other machines may reach `{host}`, so a token is required. Put it in the variable {TOKEN_VARIABLE}, or "
            f"in a file named by --token-file. {_MAKE_ONE}"
        )
    if not re.fullmatch(f"[!-~]{{{_SHORTEST},}}", token := token.strip()):
        raise FitwellError(
            f"The token in `{file or TOKEN_VARIABLE}` must have at least {_SHORTEST} ASCII characters, and no spaces. "
            f"{_MAKE_ONE}"
        )
    return token


def is_local_name(host_header: str) -> bool:
    """A web page can point its own name at 127.0.0.1, and then read the service. Its requests carry that name."""
    parts = _HOST.fullmatch(host_header)
    return parts is not None and is_loopback(parts[1] or parts[2])


def is_token(given: str, token: str) -> bool:
    """Digests have one length, so the time taken tells nothing of the token, not even its length."""
    return compare_digest(sha256(given.encode()).digest(), sha256(token.encode()).digest())


def require_token(authorization: str, token: str) -> None:
    scheme, _, given = authorization.partition(" ")
    if not (is_token(given.strip(), token) and scheme.lower() == "bearer"):
        raise Refusal(401, "The token is missing or wrong. Send the header `Authorization: Bearer TOKEN`.")
