"""Real Postgres, Temporal and workers on loopback, which can be killed, frozen and restarted."""

import glob
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psycopg

ROOT = Path(__file__).resolve().parents[2]
AGENT = f"{Path(__file__).with_name('clerk.py')}:agent"


def find(name):
    """On the PATH, or where Debian and .ci/services put it."""
    places = [
        os.environ.get("PATH", ""),
        *sorted(glob.glob("/usr/lib/postgresql/*/bin")),
        f"{ROOT}/.tools/services/bin",
    ]
    return shutil.which(name, path=os.pathsep.join(places))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition} did not hold in {seconds} s")
        time.sleep(0.05)
    return value


class Server:
    stop_signal = signal.SIGKILL

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="patternry-"))
        self.port, self.process, self.account = free_port(), None, {}

    def start(self):
        with open(self.folder / "log", "a") as log:
            self.process = subprocess.Popen(self.command(), stdout=log, stderr=log, cwd=self.folder, **self.account)
        wait_for(lambda: self.process.poll() is not None or self.is_ready())
        assert self.process.poll() is None, self.log()

    def stop(self):
        self.process.send_signal(self.stop_signal)
        self.process.wait()

    def log(self):
        return (self.folder / "log").read_text()

    def cpu_seconds(self):
        """Its own, and that of its children, living or not."""
        total = 0
        for path in glob.glob("/proc/[0-9]*/stat"):
            with suppress(OSError):
                fields = Path(path).read_text().rpartition(")")[2].split()
                if str(self.process.pid) in (path.split("/")[2], fields[1]):
                    total += sum(map(int, fields[11:15]))
        return total / os.sysconf("SC_CLK_TCK")

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self.process:
            self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)


class Postgres(Server):
    stop_signal = signal.SIGQUIT  # no checkpoint: the next start recovers as from a crash

    def __init__(self, *, fsync=True):
        super().__init__()
        self.fsync = fsync
        if os.geteuid() == 0:  # Postgres refuses to run as root
            shutil.chown(self.folder, "nobody")
            self.account = {"user": "nobody"}
        setup = [find("initdb"), "--auth=trust", "--username=postgres", "--encoding=UTF8", "--locale=C", "--no-sync"]
        subprocess.run([*setup, "data"], check=True, stdout=subprocess.DEVNULL, cwd=self.folder, **self.account)

    def command(self):
        serve = [find("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        return serve + ["-c", "fsync=off"] * (not self.fsync)

    def url(self, user="postgres"):
        return f"postgresql://{user}@127.0.0.1:{self.port}/postgres"

    def is_ready(self):
        with suppress(psycopg.OperationalError):
            return sql(self.url(), "SELECT 1")


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


class Temporal(Server):
    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def command(self):
        serve = [find("temporal"), "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(self.port)]
        serve += ["--dynamic-config-value", "frontend.enableServerVersionCheck=false"]
        return [*serve, "--db-filename", "temporal.db", "--sqlite-pragma", "journal_mode=WAL", "--namespace", "other"]

    def is_ready(self):
        return "Server:" in self.log()

    def start(self):
        (self.folder / "log").write_text("")
        super().start()


class Worker(Server):
    def __init__(self, store, temporal, *flags, agent=AGENT):
        super().__init__()
        self.flags = ["--agent", agent, "--store", store, "--temporal", temporal, *map(str, flags)]

    def command(self):
        return [sys.executable, "-m", "patternry", "worker", *self.flags]

    def is_ready(self):
        return "Working on" in self.log()

    def start(self):
        (self.folder / "log").write_text("")
        super().start()
