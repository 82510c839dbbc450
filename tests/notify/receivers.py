"""A mail server and an HTTP receiver on loopback, which keep what they are sent."""

import asyncio
import base64
import email
import email.policy
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from aiosmtpd.smtp import SMTP

KEY = bytes(range(32))


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"]))
        call = SimpleNamespace(raw=raw, headers=self.headers, id=self.headers["webhook-id"])
        vars(call).update(json.loads(raw))
        call.status = self.server.answer(call)
        self.server.calls.append(call)
        self.send_response(call.status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class HttpReceiver(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.calls, self.answer = [], lambda call: 204
        self.address = f"127.0.0.1:{self.server_port}"
        self.variables = {
            "LEASEWRIGHT_WEBHOOK_URL": f"http://{self.address}/a-key-in-the-url",
            "LEASEWRIGHT_WEBHOOK_SECRET": f"whsec_{base64.b64encode(KEY).decode()}",
        }
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """A sender that was killed does not read its answer."""

    def taken(self):
        return [call.data["job"] for call in self.calls if call.status == 204]

    def of(self, type):
        return [call for call in self.calls if call.type == type]


class MailServer:
    def __init__(self):
        self.mails, self.down = [], False
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()
        listening = self._loop.create_server(
            lambda: SMTP(self, hostname="localhost"), "127.0.0.1", 0
        )
        self._server = asyncio.run_coroutine_threadsafe(listening, self._loop).result()
        port = self._server.sockets[0].getsockname()[1]
        self.url = f"mailto://127.0.0.1:{port}?from=queue@example.com&to=ann@example.com"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._server.close)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def handle_RCPT(self, server, session, envelope, address, options):
        if self.down or address.startswith("gone@"):
            return "550 No"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
        return "250 OK"

    @property
    def subjects(self):
        return [mail["subject"] for mail in self.mails]

    @property
    def texts(self):
        return [mail.get_body(["plain"]).get_content() for mail in self.mails]
