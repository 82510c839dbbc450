"""Makes the schema of a new store from the statements that Alembic gave for the first one.

Most tests begin with a new store, and Alembic would take longer than many of them.
"""

from alembic import command
from sqlalchemy import event, inspect

_upgrade = command.upgrade
_statements = {}


def upgrade(config, revision):
    connection = config.attributes["connection"]
    dialect = connection.dialect.name
    if revision != "head" or inspect(connection).get_table_names():
        _upgrade(config, revision)
    elif dialect in _statements:
        for statement, parameters in _statements[dialect]:
            connection.exec_driver_sql(statement, parameters)
    else:
        seen = []

        def note(_connection, _cursor, statement, parameters, *_):
            if not statement.lstrip().upper().startswith(("SELECT", "PRAGMA")):
                seen.append((statement, parameters))

        event.listen(connection, "before_cursor_execute", note)
        try:
            _upgrade(config, revision)
        finally:
            event.remove(connection, "before_cursor_execute", note)
        if dialect == "sqlite":
            # It reads the whole schema again at each ALTER TABLE, so a dump is quicker to replay.
            dump = connection.connection.driver_connection.iterdump()
            seen = [(each, ()) for each in dump if not each.startswith(("BEGIN", "COMMIT"))]
        _statements[dialect] = seen
