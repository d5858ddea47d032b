"""Encodes events with Apache Avro's and Google's own libraries.

Reads {"schemas": [[name, text]], "events": [{"schema", "message", "value"}]} and prints a list of the encoded
events in base64. A schema whose name ends in .proto is Protobuf, and its values are in Protobuf's JSON form.
Any other is Avro, and may use the types of those before it that have a dot in their name.
"""

import base64
import datetime
import decimal
import io
import json
import pathlib
import subprocess
import sys
import tempfile
from typing import Any

import avro.io
import avro.name
import avro.schema
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory


def native(value: Any) -> Any:
    """Turns {"$kind": text} into the Python value that Avro's logical types and bytes take."""
    if isinstance(value, list):
        return [native(item) for item in value]
    if not isinstance(value, dict):
        return value
    match list(value.items()):
        case [("$decimal", text)]:
            return decimal.Decimal(text)
        case [("$bytes", text)]:
            return base64.b64decode(text)
        case [("$date", text)]:
            return datetime.date.fromisoformat(text)
        case [("$instant", text)]:
            return datetime.datetime.fromisoformat(text)
    return {name: native(item) for name, item in value.items()}


def compile_protos(files: dict[str, str]) -> descriptor_pool.DescriptorPool:
    pool = descriptor_pool.DescriptorPool()
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            path = pathlib.Path(folder, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        out = pathlib.Path(folder, "descriptors")
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", f"-I{folder}", "--include_imports", f"-o{out}", *files], check=True)
        for file in descriptor_pb2.FileDescriptorSet.FromString(out.read_bytes()).file:
            pool.Add(file)
    return pool


def main() -> None:
    job = json.load(sys.stdin)
    pool = compile_protos({name: text for name, text in job["schemas"] if name.endswith(".proto")})
    avro_schemas = {}
    shared = avro.name.Names()
    for name, text in job["schemas"]:
        if not name.endswith(".proto"):
            # Versions of one record have the same name, so only those that others refer to are kept.
            names = shared if "." in name else avro.name.Names()
            names.names.update(shared.names)
            avro_schemas[name] = avro.schema.make_avsc_object(json.loads(text), names)

    encoded = []
    for event in job["events"]:
        if event["schema"] in avro_schemas:
            buffer = io.BytesIO()
            avro.io.DatumWriter(avro_schemas[event["schema"]]).write(native(event["value"]), avro.io.BinaryEncoder(buffer))
            data = buffer.getvalue()
        else:
            message = message_factory.GetMessageClass(pool.FindMessageTypeByName(event["message"]))()
            data = json_format.ParseDict(event["value"], message, descriptor_pool=pool).SerializeToString()
        encoded.append(base64.b64encode(data).decode())
    json.dump(encoded, sys.stdout)


if __name__ == "__main__":
    main()
