"""An SMTP server on loopback. Prints its port, adds each mail to the file `mails` as a line of
JSON, and ends when its input closes."""

import asyncio
import email
import email.policy
import json
import sys

from aiosmtpd.smtp import SMTP, AuthResult


class Recorder:
    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        record = {
            "sender": envelope.mail_from,
            "recipients": envelope.rcpt_tos,
            "headers": {name.lower(): str(value) for name, value in mail.items()},
            "body": mail.get_content().replace("\r\n", "\n"),
        }
        with open("mails", "a") as mails:
            print(json.dumps(record), file=mails)
        return "250 OK"


def log_in(server, session, envelope, mechanism, given):
    return AuthResult(success=given.password == b"hunter2", handled=False)


def session():
    return SMTP(
        Recorder(),
        hostname="localhost",
        authenticator=log_in,
        auth_required=True,
        auth_require_tls=False,
    )


async def main():
    server = await asyncio.get_running_loop().create_server(session, "127.0.0.1", 0)
    print(server.sockets[0].getsockname()[1], flush=True)
    await asyncio.to_thread(sys.stdin.read)


asyncio.run(main())
