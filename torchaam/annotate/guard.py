"""Letting only this user's own page reach the server."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Guard:
    """Every path must begin with the token, which keeps out the computer's other users and web pages.

    The token is not in a cookie, since browsers send those to every port of a host. The check of `Host` stops
    a page whose own name has been pointed at this computer.
    """

    def __init__(self, app: ASGIApp, port: int, token: str, ticket: str) -> None:
        """The `ticket` leads to the token once. It is for the browser's command line, which all can read."""
        self._app, self._token, self._ticket = app, token, ticket
        self._hosts = (f"127.0.0.1:{port}", f"localhost:{port}")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._instead(scope) or self._app)(scope, receive, send_with_headers)

    def _instead(self, scope: Scope) -> Response | None:
        headers, given = Headers(scope=scope), scope["path"].lstrip("/").partition("/")[0].encode()
        host = headers.get("host")
        if host not in self._hosts or headers.get("origin") not in (None, f"http://{host}"):
            return PlainTextResponse("This server answers only to its own page, on this computer.", 403)
        if secrets.compare_digest(given, self._token.encode()):
            return None
        if self._ticket and secrets.compare_digest(given, self._ticket.encode()):
            self._ticket = ""
            return RedirectResponse(f"/{self._token}/")
        return PlainTextResponse("Open the whole address that `torchaam label` printed when it started.", 403)
