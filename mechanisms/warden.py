"""Runs one command, in the cage that the kernel describes, and ends all that it started.

usage: warden.py [NAME=VALUE ...] -- COMMAND ...

    cage      bubblewrap, landlock, seatbelt or none; without it the command is not caged
    system    a path to read, less any `hidden` path inside it
    read      a path to read and never write, even inside a `write` path
    write     a folder to read and write; `temp` is one more
    show      under bubblewrap, a `write` folder that also appears at the root, by its last name
    network   True or False
    bwrap, packages    where bubblewrap and nono-py are

Everything ends when the command does, or when the warden's standard input closes. The warden
stays outside the cage. It starts before every body, so it imports almost nothing.
"""

import ctypes
import os
import select
import struct
import sys

Spec = dict[str, list[str]]

LINUX = sys.platform == "linux"
LIBC = ctypes.CDLL(None, use_errno=True)
SIGKILL, SIGPIPE = 9, 13
SET_PDEATHSIG, SET_SECCOMP, SET_CHILD_SUBREAPER, SET_NO_NEW_PRIVS = 1, 22, 36, 38
PIDFD_OPEN = 434  # by its number, as conda's Python is built without os.pidfd_open
DEVICES = ("/dev/null", "/dev/zero", "/dev/urandom", "/dev/random")
HARDWARE = ("/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/sys/devices/system/cpu")


def prctl(option: int, *values: object) -> None:
    arguments = [ctypes.c_ulong(v) if isinstance(v, int) else v for v in (*values, 0, 0, 0)[:4]]
    if LIBC.prctl(option, *arguments):
        raise OSError(ctypes.get_errno(), f"prctl({option}) failed")


def without(path: str, holes: list[str]) -> list[str]:
    """The fewest paths that cover `path` and none of the holes inside it."""
    inside = [hole for hole in holes if f"{hole}/".startswith(f"{path}/")]
    if not inside:
        return [path]
    if path in inside:
        return []
    entries = [entry.path for entry in os.scandir(path) if not entry.is_symlink()]
    return [part for entry in entries for part in without(entry, inside)]


def readable(spec: Spec) -> list[str]:
    system = [path for path in dict.fromkeys(spec["system"]) if os.path.exists(path)]
    parts = [part for path in system for part in without(path, spec["hidden"])]
    return [*parts, *filter(os.path.exists, spec.get("read", []))]


def socket_filter() -> bytes:
    """A seccomp program that refuses each way to reach a Unix socket by its name."""
    calls = {"x86_64": (0xC000003E, 41, 53), "aarch64": (0xC00000B7, 198, 199)}
    architecture, socket, socketpair = calls[os.uname().machine]
    load, equal, at_least, mask, answer = 0x20, 0x15, 0x35, 0x54, 0x06
    program = [  # (operation, lines to skip if so, lines to skip if not, operand)
        (load, 0, 0, 4),
        (equal, 0, 12, architecture),
        (load, 0, 0, 0),
        (at_least, 10, 0, 0x40000000),  # the x32 calling convention
        (equal, 9, 0, 425),  # io_uring_setup: a ring can open sockets too
        (equal, 0, 2, socket),
        (load, 0, 0, 16),
        (equal, 6, 5, 1),  # AF_UNIX
        (equal, 0, 4, socketpair),
        (load, 0, 0, 24),
        (mask, 0, 0, 0xF),
        (equal, 1, 0, 1),  # SOCK_STREAM; half of a datagram pair can send to any name
        (equal, 0, 1, 5),  # SOCK_SEQPACKET
        (answer, 0, 0, 0x7FFF0000),  # allow
        (answer, 0, 0, 0x50001),  # EPERM
    ]
    return b"".join(struct.pack("HBBI", *line) for line in program)


def bubblewrap(spec: Spec) -> list[str]:
    rules, writer = os.pipe()
    os.write(writer, socket_filter())
    os.set_inheritable(rules, True)
    argv = [*spec["bwrap"], "--unshare-all", "--unshare-user", "--die-with-parent"]
    argv += ["--share-net"] if spec["network"] == ["True"] else []
    argv += ["--cap-drop", "ALL", "--seccomp", str(rules)]  # root's would undo a read-only mount
    argv += ["--uid", str(os.getuid() or 1000), "--gid", str(os.getgid() or 1000)]
    argv += ["--proc", "/proc", "--dev", "/dev", "--bind", *spec["temp"], "/tmp"]
    mounts = dict.fromkeys([*spec.get("write", []), *spec["temp"]], "--bind")
    mounts |= dict.fromkeys(readable(spec), "--ro-bind")
    for path in sorted(mounts):  # a folder before what lies in it
        argv += [mounts[path], path, path]
    for path in spec.get("show", []):
        argv += ["--bind", path, f"/{os.path.basename(path)}"]
    return [*argv, "--remount-ro", "/", "--chdir", os.getcwd(), "--"]


def confine(spec: Spec) -> None:
    """Landlock or Seatbelt, through nono-py. Neither can take a right away inside a folder."""
    # Importing the package takes 200 ms, for an audit log. Its extension module takes 5.
    sys.path.append(os.path.join(*spec["packages"], "nono_py"))
    nono = __import__("_nono_py")
    rights, writes = nono.CapabilitySet(), [*spec.get("write", []), *spec["temp"]]
    changeable = [part for path in writes for part in without(path, spec.get("read", []))]
    for mode, paths in (
        (nono.AccessMode.READ, [*readable(spec), *writes, *filter(os.path.exists, HARDWARE)]),
        (nono.AccessMode.READ_WRITE, [*changeable, *DEVICES]),
    ):
        for path in paths:
            (rights.allow_path if os.path.isdir(path) else rights.allow_file)(path, mode)
    if spec["network"] != ["True"]:
        rights.block_network()
    if not LINUX:
        nono.apply(rights)
        return
    nono.apply_seccomp(rights)  # Landlock alone would let UDP through
    program = ctypes.create_string_buffer(rules := socket_filter())
    prctl(SET_NO_NEW_PRIVS, 1)
    prctl(SET_SECCOMP, 2, struct.pack("HP", len(rules) // 8, ctypes.addressof(program)))
    if LIBC.capset(struct.pack("Ii", 0x20080522, 0), bytes(24)):  # root keeps no capability
        raise OSError(ctypes.get_errno(), "capset failed")


def become(spec: Spec, command: list[str]) -> None:
    os.setpgid(0, 0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    LIBC.signal(SIGPIPE, None)  # Python ignores it, and the command would inherit that
    if LINUX:
        prctl(SET_PDEATHSIG, SIGKILL)
    match spec.get("cage"):
        case ["bubblewrap"]:
            command = [*bubblewrap(spec), *command]
        case ["landlock" | "seatbelt"]:
            confine(spec)
    os.execvp(command[0], command)


def children() -> list[int]:
    found = []
    for name in filter(str.isdecimal, os.listdir("/proc")):
        try:
            with open(f"/proc/{name}/stat", "rb", buffering=0) as stat:
                if int(stat.read().rpartition(b")")[2].split()[1]) == os.getpid():
                    found.append(int(name))
        except (OSError, IndexError):
            continue  # it ended meanwhile
    return found


def end_all(first: int) -> int:
    """Kill the command and, on Linux, whatever left its group: each orphan becomes our child."""
    for kill in (os.killpg, os.kill):
        try:
            kill(first, SIGKILL)
        except (ProcessLookupError, PermissionError):
            continue
    status = os.waitstatus_to_exitcode(os.waitpid(first, 0)[1])
    try:
        while LINUX:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                for orphan in (orphans := children()):
                    os.kill(orphan, SIGKILL)
                for orphan in orphans:
                    os.waitpid(orphan, 0)
    except ChildProcessError:
        pass  # none is left
    return status if status >= 0 else 128 - status


def watch(first: int) -> None:
    """Return when the command has ended or our input has closed."""
    if sys.platform == "linux":
        if (ended := LIBC.syscall(*map(ctypes.c_long, (PIDFD_OPEN, first, 0)))) < 0:
            raise OSError(ctypes.get_errno(), "pidfd_open failed; it needs Linux 5.3")
        while not select.select([0, ended], [], [], 5)[0]:
            while (orphan := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)) and (
                orphan.si_pid != first
            ):
                os.waitpid(orphan.si_pid, 0)
    else:
        queue = select.kqueue()
        exits = select.kevent(first, select.KQ_FILTER_PROC, fflags=select.KQ_NOTE_EXIT)
        queue.control([exits, select.kevent(0, select.KQ_FILTER_READ)], 1)


def main(arguments: list[str]) -> int:
    split, spec = arguments.index("--"), Spec()
    for argument in arguments[:split]:
        name, _, value = argument.partition("=")
        spec.setdefault(name, []).append(value)
    if LINUX:
        prctl(SET_CHILD_SUBREAPER, 1)
    if (first := os.fork()) == 0:
        try:
            become(spec, arguments[split + 1 :])
        except Exception as error:
            print(f"{arguments[split + 1]} cannot be started: {error}", file=sys.stderr, flush=True)
        os._exit(127)
    os.closerange(3, 1024)  # the command's descriptors are its alone
    watch(first)
    return end_all(first)


if __name__ == "__main__":
    os._exit(main(sys.argv[1:]))
