"""Lets envspec refuse a request to viser's server, which has no setting for that."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from http import HTTPStatus
from typing import Any

import websockets.asyncio.server
from websockets.datastructures import Headers
from websockets.http11 import Request

from envspec.compat.extending import extended_for_now


def refusing(why_refused: Callable[[Headers], str | None]) -> AbstractContextManager[None]:
    """Make a server that is started in a block answer 403 to each request for which there is a reason."""

    def serve(stock: Callable[..., object], *args: object, process_request: Any, **kwargs: object) -> object:
        def process(connection: websockets.asyncio.server.ServerConnection, request: Request) -> object:
            reason = why_refused(request.headers)
            if reason:
                return connection.respond(HTTPStatus.FORBIDDEN, f"{reason}\n")
            return process_request(connection, request)

        return stock(*args, process_request=process, **kwargs)

    return extended_for_now(websockets.asyncio.server, "serve", serve, "websockets")
