"""A throwaway PostgreSQL cluster, a standby of it, and PgBouncer in front of it."""

import secrets
import signal
from contextlib import suppress
from urllib.parse import urlsplit

import psutil
import psycopg

from tests.support.programs import require_program
from tests.support.servers import HOST, ServerProcess, is_listening
from tests.support.waiting import until

USER = "leasewright"


def _url(port, database):
    return f"postgresql://{USER}@{HOST}:{port}/{database}"


def url_of_all(database_url, *servers):
    """Return the URL of the same database with each server as a host, in libpq's form."""
    hosts = ",".join(f"{HOST}:{server.port}" for server in servers)
    return f"postgresql://{USER}@{hosts}{urlsplit(database_url).path}"


class Postgres(ServerProcess):
    """`durable` turns fsync on, as a benchmark needs. `settings` go to the server as they are."""

    stop_signal = signal.SIGINT
    refuses_root = True

    def __init__(self, durable=False, *, running_at=None, **settings):
        super().__init__()
        self.port = running_at or self.port
        self.url = _url(self.port, "postgres")
        self._settings = {
            "port": self.port,
            "listen_addresses": HOST,
            "unix_socket_directories": "",
            "max_connections": 300,
            "fsync": "on" if durable else "off",
            **settings,
        }

    def prepare(self):
        options = ["--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C"]
        if self.spawn([require_program("initdb"), "-D", "data", "-U", USER, *options]).wait():
            raise self.failure()

    def command(self):
        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        return [require_program("postgres"), "-D", "data", *settings]

    def is_ready(self):
        try:
            self.execute("SELECT 1")
        except psycopg.OperationalError:
            return False
        return True

    def crash(self):
        """Kill all its processes at once, losing the WAL in their memory. `start` recovers."""
        postmaster = psutil.Process(self._process.pid)
        # Frozen first, so that it starts no process that is not on the list.
        postmaster.suspend()
        until(lambda: postmaster.status() == psutil.STATUS_STOPPED)
        children = postmaster.children()
        for process in [*children, postmaster]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait()
        self._process = None
        until(lambda: all(map(_has_ended, children)), what="PostgreSQL's processes to end")

    def configure(self, **settings):
        """Change settings that need no restart and that were not given to the constructor."""
        for name, value in settings.items():
            self.execute(f"ALTER SYSTEM SET {name} = '{value}'")
        self.execute("SELECT pg_reload_conf()")
        for name, value in settings.items():
            until(lambda name=name, value=value: self.execute(f"SHOW {name}") == [(value,)])

    def create_database(self, encoding="UTF8", template=None):
        """Return the URL of a new database: an empty one, or a copy of the one at that URL."""
        name = f"test_{secrets.token_hex(6)}"
        original = urlsplit(template).path[1:] if template else "template0"
        self.execute(f"CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE {original}")
        return _url(self.port, name)

    def drop_database(self, url):
        self.execute(f"DROP DATABASE {urlsplit(url).path[1:]} WITH (FORCE)")

    def execute(self, statement, parameters=None):
        """Run a statement as the superuser, and return its rows if it has any."""
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else None


def _has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Standby(Postgres):
    """A streaming replica of `primary`. If `synchronous`, the primary's commits wait for it.

    A failover is `primary.crash()` and then `promote()`. For another, make a standby of this one.
    Its `port` can be put in a URL before it is entered.
    """

    def __init__(self, primary, synchronous=True, **settings):
        super().__init__(**settings)
        self._primary = primary
        self._synchronous = synchronous

    def __enter__(self):
        super().__enter__()
        try:
            if self._synchronous:
                self._primary.configure(synchronous_standby_names="*")
            wanted = [("streaming", "sync" if self._synchronous else "async")]
            query = "SELECT state, sync_state FROM pg_stat_replication"
            until(lambda: self._primary.execute(query) == wanted, what="the standby to stream")
        except BaseException:
            self.__exit__()
            raise
        return self

    def prepare(self):
        options = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]
        copy = [require_program("pg_basebackup"), "-D", "data", "-d", self._primary.url, *options]
        if self.spawn(copy).wait():
            raise self.failure()

    def promote(self):
        # The copy has the primary's settings, and no standby of its own to wait for.
        self.configure(synchronous_standby_names="")
        assert self.execute("SELECT pg_promote()") == [(True,)]


class PgBouncer(ServerProcess):
    """Transaction pooling for every database of a cluster."""

    refuses_root = True

    def __init__(self, postgres, pool_size=5):
        super().__init__()
        self._postgres = postgres
        self._pool_size = pool_size

    def prepare(self):
        (self.folder / "pgbouncer.ini").write_text(
            "[databases]\n"
            f"* = host={HOST} port={self._postgres.port} user={USER}\n"
            "[pgbouncer]\n"
            f"listen_addr = {HOST}\n"
            f"listen_port = {self.port}\n"
            "unix_socket_dir =\n"
            "auth_type = any\n"
            "pool_mode = transaction\n"
            f"default_pool_size = {self._pool_size}\n"
            "max_client_conn = 300\n"
            "server_login_retry = 1\n"
        )
        (self.folder / "pgbouncer.ini").chmod(0o644)

    def command(self):
        return [require_program("pgbouncer"), "pgbouncer.ini"]

    def is_ready(self):
        return is_listening(self.port)

    def url_for(self, database_url):
        """Return the URL that reaches the same database through the pool."""
        return _url(self.port, urlsplit(database_url).path[1:])
