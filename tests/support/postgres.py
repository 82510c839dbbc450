"""A throwaway PostgreSQL cluster, and PgBouncer in front of it."""

import secrets
import signal
from urllib.parse import urlsplit

import psycopg

from tests.support.programs import require_program
from tests.support.servers import HOST, ServerProcess, is_listening

USER = "leasewright"


def _url(port, database):
    return f"postgresql://{USER}@{HOST}:{port}/{database}"


class Postgres(ServerProcess):
    """`durable` turns fsync on, as a benchmark needs. `settings` go to the server as they are."""

    stop_signal = signal.SIGINT
    refuses_root = True

    def __init__(self, durable=False, **settings):
        super().__init__()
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

    def create_database(self):
        """Return the URL of a new, empty database."""
        name = f"test_{secrets.token_hex(6)}"
        self.execute(f"CREATE DATABASE {name}")
        return _url(self.port, name)

    def drop_database(self, url):
        self.execute(f"DROP DATABASE {urlsplit(url).path[1:]} WITH (FORCE)")

    def execute(self, statement, parameters=None):
        """Run a statement as the superuser, and return its rows if it has any."""
        with psycopg.connect(self.url, autocommit=True) as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else None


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
