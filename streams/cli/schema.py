"""The command that prints machine-readable descriptions."""

import json
from typing import Annotated, Literal

import typer

app = typer.Typer()

Name = Literal[
    "event", "record", "course", "parameters", "asyncapi", "openapi", "avro", "avro-event"
]


@app.command()
def schema(name: Annotated[Name, typer.Argument(help="The first four are JSON Schemas.")]) -> None:
    """Print a JSON Schema, AsyncAPI, OpenAPI, or Avro for the output records or for an event."""
    from streams import schemas
    from streams.settings import load_settings

    document: object
    if name == "openapi":
        from streams.web import openapi

        document = openapi.document()
    elif name == "asyncapi":
        document = schemas.asyncapi(load_settings().prefix)
    elif name == "avro":
        document = schemas.avro_records()
    elif name == "avro-event":
        document = schemas.avro_event()
    else:
        document = schemas.json_schema(name)
    typer.echo(json.dumps(document, indent=2))
