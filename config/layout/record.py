"""record.py BINARY POSTGRES_URL: prints the linker script that gathers what a plain daemon runs.

The kernel maps 64 KiB around each function that is called, so scattered functions cost a daemon
several times their size. BINARY is a release build for x86-64 that has kept its symbols.
"""

import ctypes
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

# The last job ends the recording, once the others have been through a few rounds and heartbeats.
JOBS = """
heartbeat = "2s"
instance = [{ id = 0, concurrency = "unlimited" }, { id = 1 }]

[[job]]
name = "timed-{n}"
each.n = NUMBERS
command = ["true"]
cron = "*/3 * * * * *"

[[job]]
name = "serial-{n}"
each.n = [1, 2, 3]
instance = 1
command = "echo output"
every = "2s"
start = 2020-01-01T00:00:00Z

[[job]]
name = "nightly"
command = ["true"]
at = "02:30"
timezone = "Europe/Rome"

[[job]]
name = "last"
command = "sleep 20; kill -KILL $(cat daemon.pid)"
on_start = true
""".replace("NUMBERS", str(list(range(138))))

# A pattern may take in so many bytes of functions that did not run, which keeps the script short.
SPARE_BYTES = 300

# Only a hash tells the copies of a generic function apart. It changes with the compiler and with Cargo.lock.
HASHED = r"(.*17h)[0-9a-f]{1,16}E?"

# From <sys/ptrace.h> and <sys/reg.h>.
TRACEME, PEEKUSER, POKEUSER, CONT, SETOPTIONS = 0, 3, 6, 7, 0x4200
FOLLOW_ALL_CHILDREN, WAIT_FOR_THREADS, RIP = 0x10001E, 0x40000000, 16 * 8
BREAKPOINT = 0xCC

ptrace = ctypes.CDLL(None).ptrace
ptrace.argtypes, ptrace.restype = [ctypes.c_long] * 4, ctypes.c_long


class Function(NamedTuple):
    name: str
    address: int
    size: int


def output_of(*command: str) -> str:
    return subprocess.run(command, check=True, text=True, capture_output=True).stdout


def functions_of(binary: str) -> list[Function]:
    def pattern_of(name: str) -> str:
        name = re.sub(r"(\.llvm)?\.\d+$", "", name)
        return re.sub(r"Cs\w+?_", "*", name) if name.startswith("_R") else name

    symbols = re.findall(r"^(\w+) (\w+) [tTW] (\S+)$", output_of("nm", "-S", binary), re.MULTILINE)
    return sorted(Function(pattern_of(name), int(at, 16), int(size, 16)) for at, size, name in symbols)


def set_breakpoints(binary: str, functions: list[Function], copy: Path) -> dict[int, bytes]:
    """Writes a copy that stops at each function, and returns the bytes that this has replaced."""
    text = output_of("objdump", "-h", binary).split(" .text ")[1].split()
    shift, code = int(text[1], 16) - int(text[3], 16), bytearray(Path(binary).read_bytes())
    replaced = {it.address: bytes([code[it.address - shift]]) for it in functions}
    for address in replaced:
        code[address - shift] = BREAKPOINT
    copy.write_bytes(code)
    copy.chmod(0o700)
    return replaced


def pass_breakpoint(pid: int, replaced: dict[int, bytes]) -> int:
    """Returns the address of its function."""
    place: int = ptrace(PEEKUSER, pid, RIP, 0) - 1
    address = place - int(Path(f"/proc/{pid}/maps").read_text().split("-")[0], 16)
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        os.pwrite(memory.fileno(), replaced[address], place)
    ptrace(POKEUSER, pid, RIP, place)
    return address


def addresses_run(binary: str, functions: list[Function], settings: str) -> set[int]:
    """By a daemon, its keeper and its shims."""
    with tempfile.TemporaryDirectory() as name:
        folder, run = Path(name), set()
        replaced = set_breakpoints(binary, functions, folder / "lancio")
        (folder / "lancio.toml").write_text(settings + JOBS)
        if (daemon := os.fork()) == 0:
            os.chdir(folder)
            os.dup2(os.open("lancio.log", os.O_WRONLY | os.O_CREAT), sys.stderr.fileno())
            ptrace(TRACEME, 0, 0, 0)
            os.execl("lancio", "lancio", "run")
        (folder / "daemon.pid").write_text(str(daemon))
        os.waitpid(daemon, 0)
        ptrace(SETOPTIONS, daemon, 0, FOLLOW_ALL_CHILDREN)
        ptrace(CONT, daemon, 0, 0)
        while True:
            try:
                pid, status = os.waitpid(-1, WAIT_FOR_THREADS)
            except ChildProcessError:
                break
            if os.WIFSTOPPED(status):
                cause, is_event = os.WSTOPSIG(status), status >> 16 != 0
                if cause == signal.SIGTRAP and not is_event:
                    run.add(pass_breakpoint(pid, replaced))
                ptrace(CONT, pid, 0, 0 if cause in (signal.SIGTRAP, signal.SIGSTOP) else cause)
        if "run.succeeded" not in (log := (folder / "lancio.log").read_text()):
            sys.exit(f"no job has run:\n{log}")
        return run


def prefixes(functions: list[Function], run: set[int], length: int = 1) -> Iterator[str]:
    """The shortest beginnings of names that tell the functions that have run from most others."""
    for prefix, members in groupby(functions, lambda it: it.name[:length]):
        group = list(members)
        if any(it.address in run for it in group):
            spare = sum(it.size for it in group if it.address not in run)
            if spare <= SPARE_BYTES or len(prefix) < length:
                yield prefix
            else:
                yield from prefixes(group, run, length + 1)


def print_group(label: str, patterns: Iterable[str]) -> None:
    print(f"/* {label} */ *(", *(f".text.{it}* .text.unlikely.{it}*" for it in patterns), ")", sep="\n")


def main(binary: str, postgres: str) -> None:
    functions = rest = functions_of(binary)
    print("/* `make layout` writes this; record.py says why. */\nSECTIONS { .text.daemon : {")
    recordings = {
        "With the defaults": "",
        "What a log in JSON adds": "log.format = 'json'",
        "What PostgreSQL adds": f"database = '{postgres}'",
    }
    generic: list[str] = []
    for label, settings in recordings.items():
        chosen = tuple(prefixes(rest, addresses_run(binary, functions, settings)))
        print_group(label, chosen)
        generic += (found[1] for it in chosen if (found := re.fullmatch(HASHED, it)))
        rest = [it for it in rest if not it.name.startswith(chosen)]
    print_group("Their other copies, for a build with other hashes", dict.fromkeys(generic))
    print("} } INSERT BEFORE .text;")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
