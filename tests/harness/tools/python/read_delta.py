"""Prints the Delta tables named on the command line, read by delta-rs, in the form that table.go describes."""

import json
import sys
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
from deltalake import DeltaTable, QueryBuilder


def text(value: object) -> str | None:
    match value:
        case None:
            return None
        case bool():
            return str(int(value))
        case bytes():
            return "0x" + value.hex().upper()
        case Decimal():
            return format(value, "f")
        case datetime():
            return value.replace(tzinfo=None).isoformat(" ", "microseconds")
        case _:
            return str(value)


def main() -> None:
    for location in sys.argv[1:]:
        # QueryBuilder is the one path of this package that applies deletion vectors.
        result = QueryBuilder().register("t", DeltaTable(location)).execute("SELECT * FROM t")
        table = pa.table(result.read_all())
        columns = [[text(value) for value in column.to_pylist()] for column in table.columns]
        print(json.dumps({"columns": table.column_names, "rows": list(zip(*columns))}))


if __name__ == "__main__":
    main()
