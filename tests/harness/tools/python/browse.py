"""Prints what ODBC, or SQLAlchemy with pandas, sees of the database shop. TestClients explains the lines."""

import datetime
import decimal
import json
import os
import sys

import pandas
import pyodbc  # type: ignore[import-not-found]  # its wheel puts the stubs where mypy does not look
import sqlalchemy

IDS = (1, 2, 3)
# From MySQL too, this driver cannot read JSON, reads INT UNSIGNED as signed, and drops the fraction of a TIME.
ODBC_CASTS = {"doc": "CAST(doc AS CHAR)", "natural32": "natural32 + 0", "clock": "CAST(clock AS CHAR)"}


def show(*cells: object) -> None:
    print(*map(text, cells), sep="\t")


def text(value: object) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return str(int(value))
        case bytes():
            return "0x" + value.hex().upper()
        case decimal.Decimal():
            return format(value, "f")
        case datetime.datetime():
            return value.isoformat(" ", "microseconds")
        case datetime.time():
            return value.isoformat("microseconds")
        case dict() | list():
            return json.dumps(value)
    return str(value)


def through_odbc(connection_string: str) -> None:
    connection = pyodbc.connect(connection_string, pwd=os.environ["MYSQL_PWD"])
    cursor = connection.cursor()
    for table in cursor.tables(catalog="shop").fetchall():
        show("table", table.table_name, table.table_type)
    selected = []
    for column in cursor.columns(catalog="shop", table="every").fetchall():
        show("column", column.column_name, column.type_name)
        if column.column_name == "price":  # the driver computes these with user variables
            assert (column.data_type, column.column_size, column.buffer_length) == (pyodbc.SQL_DECIMAL, 38, 40)
        selected.append(ODBC_CASTS.get(column.column_name, column.column_name))
    for key in cursor.statistics("every", "shop").fetchall():
        show("key", key.column_name)
    assert cursor.foreignKeys(foreignTable="every", foreignCatalog="shop").fetchall() == []
    assert cursor.procedures(catalog="shop").fetchall() == []
    assert cursor.procedureColumns(catalog="shop").fetchall() == []
    assert [key.column_name for key in cursor.rowIdColumns("every", "shop")] == ["id"]
    for wanted in IDS:
        (row,) = cursor.execute(f"SELECT {', '.join(selected)} FROM every WHERE id = ?", wanted).fetchall()
        show("row", *row)
        for name, value in zip(selected, row):
            if isinstance(value, int) and value >= 1 << 63:
                value = decimal.Decimal(value)  # pyodbc sends integers as signed
            elif isinstance(value, datetime.datetime):
                value = text(value)  # and times without their fraction
            found = [each.id for each in cursor.execute(f"SELECT id FROM every WHERE {name} <=> ?", value)]
            assert found == [wanted], f"{name} = {value!r} found {found}"
    try:
        cursor.execute("SELECT * FROM absent")
    except pyodbc.ProgrammingError as failure:
        state, message = failure.args
        assert state == "42S02"
        show("error", message.rsplit("(", 2)[1].rstrip(") "))
    connection.rollback()


def through_sqlalchemy(url: str) -> None:
    engine = sqlalchemy.create_engine(sqlalchemy.make_url(url).set(password=os.environ["MYSQL_PWD"]))
    inspector = sqlalchemy.inspect(engine)
    assert "shop" in inspector.get_schema_names()
    assert not inspector.has_table("absent")
    for name in inspector.get_table_names():
        show("table", name, "TABLE")
    for name in inspector.get_view_names():
        show("table", name, "VIEW")
        assert [column["name"] for column in inspector.get_columns(name)] == ["id", "label"]
    every = sqlalchemy.Table("every", sqlalchemy.MetaData(), autoload_with=engine)
    for column in every.columns:
        show("column", column.name, type(column.type).__name__)
        if isinstance(column.type, sqlalchemy.Float):
            column.type.asdecimal = False  # which would round a DOUBLE to ten places
    for column in every.primary_key:
        show("key", column.name)
    with engine.connect() as connection:
        for wanted in IDS:
            row = connection.execute(every.select().where(every.c.id == wanted)).one()
            show("row", *row)
            for column, value in zip(every.columns, row):
                compared: sqlalchemy.ColumnElement[object] = column
                if column.name == "doc":
                    compared, value = column.cast(sqlalchemy.String), value and text(value)
                found = connection.scalars(sqlalchemy.select(every.c.id).where(compared.is_not_distinct_from(value))).all()
                assert found == [wanted], f"{column.name} = {value!r} found {found}"
        try:
            connection.execute(sqlalchemy.text("SELECT * FROM absent"))
        except sqlalchemy.exc.ProgrammingError as failure:
            assert failure.orig is not None
            show("error", failure.orig.args[0])
    through_pandas(engine)


def through_pandas(engine: sqlalchemy.Engine) -> None:
    assert pandas.read_sql_table("every", engine)["id"].sort_values().tolist() == list(IDS)
    query = sqlalchemy.text("SELECT big, dbl, moment, label FROM every WHERE id = :id")
    frame = pandas.read_sql(query, engine, params={"id": 1})
    assert frame.iloc[0].tolist() == [1 << 40, 0.1, pandas.Timestamp("2027-01-02 03:04:05.123456"), "héllo 'x' 🙂"]
    written = frame.drop(columns="moment")
    written.to_sql("frame", engine, schema="other", index=False)
    pandas.testing.assert_frame_equal(pandas.read_sql_table("frame", engine, schema="other"), written)


if __name__ == "__main__":
    {"odbc": through_odbc, "sqlalchemy": through_sqlalchemy}[sys.argv[1]](sys.argv[2])
