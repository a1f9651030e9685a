"""Mail servers, an HTTPS server and a proxy, on loopback. Prints their ports as JSON, notes what
each gets in a file, and ends when its input closes."""

import asyncio
import base64
import email
import email.policy
import json
import os
import ssl
import sys

from aiosmtpd.smtp import SMTP, AuthResult

TLS = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
TLS.load_cert_chain("server.crt", "server.key")


def note(name, line):
    with open(name, "a") as file:
        print(line, file=file)


class Recorder:
    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("gone@"):
            return "550 no such mailbox"
        if address.startswith("full@") and not os.path.exists("emptied"):
            return "452 mailbox full"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        record = {
            "sender": envelope.mail_from,
            "recipients": envelope.rcpt_tos,
            "headers": {name.lower(): str(value) for name, value in mail.items()},
            "body": mail.get_content().replace("\r\n", "\n"),
        }
        note("mails", json.dumps(record))
        return "250 OK"


def log_in(server, session, envelope, mechanism, given):
    return AuthResult(success=given.password == b"hunter2", handled=False)


def smtp(**options):
    return lambda: SMTP(
        Recorder(),
        hostname="localhost",
        authenticator=log_in,
        auth_required=True,
        auth_require_tls=False,
        **options,
    )


async def https(reader, writer):
    head = (await reader.readuntil(b"\r\n\r\n")).decode()
    await reader.readexactly(int(head.lower().split("content-length:")[1].split()[0]))
    note("requests", head.split()[1])
    writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nOK")
    await writer.drain()


async def copy(reader, writer):
    while data := await reader.read(4096):
        writer.write(data)
    writer.close()


async def proxy(reader, writer):
    """Takes every host for this one."""
    head = await reader.readuntil(b"\r\n\r\n")
    if base64.b64encode(b"erp:p@ss:w") not in head:
        writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
        return await writer.drain()
    target = head.split()[1].decode()
    note("tunnels", target)
    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", int(target.split(":")[-1]))
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


async def main():
    listen = asyncio.get_running_loop().create_server
    servers = {
        "smtp": await listen(smtp(), "127.0.0.1", 0),
        "smtps": await listen(smtp(), "127.0.0.1", 0, ssl=TLS),
        "starttls": await listen(smtp(tls_context=TLS, require_starttls=True), "127.0.0.1", 0),
        "https": await asyncio.start_server(https, "127.0.0.1", 0, ssl=TLS),
        "proxy": await asyncio.start_server(proxy, "127.0.0.1", 0),
    }
    try:
        servers["ipv6"] = await listen(smtp(), "::1", 0)
    except OSError:
        pass
    ports = {name: it.sockets[0].getsockname()[1] for name, it in servers.items() if it.sockets}
    print(json.dumps(ports), flush=True)
    await asyncio.to_thread(sys.stdin.read)


asyncio.run(main())
