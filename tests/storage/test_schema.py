import re
from contextlib import closing

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import NullPool, create_engine, create_mock_engine, inspect

from enactor.storage import migrations
from enactor.storage.schema import metadata
from enactor.storage.sqlite.database import Sqlite


def definitions(connection):
    found = connection.exec_driver_sql("SELECT name, sql FROM sqlite_master").all()
    return {name: sorted(re.split(r"[\s,]+", sql or "")) for name, sql in found}


def test_the_migrations_build_exactly_the_schema():
    def compare(connection):
        migrations.migrate(connection)
        context = MigrationContext.configure(connection, opts={"version_table": migrations.VERSION_TABLE})
        assert (compare_metadata(context, metadata), context.get_current_revision()) == ([], str(migrations.FORMAT))
        for name, table in metadata.tables.items():  # Alembic does not compare these.
            assert (
                inspect(connection).get_pk_constraint(name)["constrained_columns"] == table.primary_key.columns.keys()
            )

    with create_engine("sqlite://", poolclass=NullPool).begin() as connection:
        compare(connection)
        migrated = definitions(connection)
    with closing(Sqlite(":memory:")) as database:
        assert database.read(definitions) == migrated


def test_the_schema_compiles_for_postgresql_with_one_generated_key():
    statements = []
    engine = create_mock_engine(
        "postgresql://", lambda ddl, _: statements.append(str(ddl.compile(dialect=engine.dialect)))
    )
    metadata.create_all(engine, checkfirst=False)
    assert sum("CREATE TABLE" in each for each in statements) == len(metadata.tables)
    assert [each.split()[2] for each in statements if "BIGSERIAL" in each] == ["enactments"]
    assert sum("(ready_ms) WHERE ready_ms IS NOT NULL" in each for each in statements) == 1
