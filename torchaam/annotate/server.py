"""Serving the page and its calls on the loopback address."""

import errno
import json
import logging
import mimetypes
import os
import secrets
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from torchaam.annotate.calls import Calls
from torchaam.annotate.guard import Guard
from torchaam.annotate.project.project import ConflictError
from torchaam.annotate.session import Session
from torchaam.errors import InputError

_log = logging.getLogger("torchaam")
_PAGE = Path(__file__).with_name("page")
_LARGEST = 32 * 2**20  # bytes of a request: hundreds of objects with 1,000 landmarks each


class Server:
    """It listens from the moment that it is made, and answers once it runs."""

    def __init__(self, session: Session, new_folder: Callable[[], Path], port: int | None = None) -> None:
        """Without a `port` it takes last time's if it can: there the browser has kept any unsaved changes."""
        project = session.project
        self._socket = _listening(port, project.settings.get("port", 0))
        port, token, ticket = self._socket.getsockname()[1], secrets.token_hex(16), secrets.token_hex(16)
        project.remember(port=port)
        self.address, self.one_time_address = (f"http://127.0.0.1:{port}/{each}/" for each in (token, ticket))
        app = Guard(_application(Calls(session, new_folder), token), port, token, ticket)
        config = uvicorn.Config(
            app, log_config=None, access_log=False, lifespan="off", ws="none", timeout_graceful_shutdown=5
        )
        self._server = uvicorn.Server(config)

    def run(self) -> None:
        """Until `stop`, or on the main thread until Ctrl-C."""
        with self._socket:
            self._server.run([self._socket])

    def stop(self) -> None:
        self._server.should_exit = True


def _listening(port: int | None, last: int) -> socket.socket:
    if port is None:
        with suppress(OSError):
            return socket.create_server(("127.0.0.1", last))
    try:
        return socket.create_server(("127.0.0.1", port or 0))
    except OSError as error:
        raise InputError(f"port={port}: {os.strerror(error.errno or errno.EINVAL)}") from None


def _application(calls: Calls, token: str) -> Starlette:
    mimetypes.add_type("text/javascript", ".js")  # Windows may have it as plain text, which is no module
    methods = {name: getattr(calls, name) for name in vars(Calls) if not name.startswith("_")}

    async def call(request: Request) -> Response:
        if (method := methods.get(request.path_params["name"])) is None:
            return _json({"problem": "there is no such call"}, 404)
        body = bytearray()
        with suppress(ClientDisconnect):
            async for chunk in request.stream():
                body += chunk
                if len(body) > _LARGEST:
                    return _json({"problem": f"the request is over {_LARGEST >> 20} MB"}, 413)
        return await run_in_threadpool(_answer, method, body)

    routes = [
        Route("/call/{name}", call, methods=["POST"]),
        Mount("/", StaticFiles(directory=_PAGE, html=True)),
    ]
    return Starlette(routes=[Mount(f"/{token}", routes=routes)])


def _answer(method: Callable[..., Any], body: bytearray) -> Response:
    try:
        result = method(**json.loads(body))
    except ConflictError as error:
        return _json({"problem": str(error)}, 409)
    except InputError as error:
        return _json({"problem": str(error)}, 422)
    except OSError as error:
        return _json({"problem": error.strerror or str(error)}, 507)
    except (TypeError, ValueError, LookupError, AttributeError, OverflowError, RecursionError) as error:
        _log.warning("A request was not understood", exc_info=True)
        return _json({"problem": f"the request is not understood ({type(error).__name__}: {error})"}, 400)
    if not isinstance(result, np.ndarray):
        return _json(result)
    # Raw numbers, so that the page can set the contrast of a 16-bit image with all of its shades.
    layout = json.dumps({"shape": result.shape, "type": result.dtype.name})
    return Response(result.tobytes(), headers={"X-Layout": layout}, media_type="application/octet-stream")


def _json(value: Any, status: int = 200) -> Response:
    """In ASCII, since a file's name need not be valid Unicode."""
    return Response(json.dumps(value), status, media_type="application/json")
