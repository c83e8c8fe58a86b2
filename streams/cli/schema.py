"""The command that prints machine-readable descriptions."""

import json
from typing import Annotated, Literal

import typer

app = typer.Typer()

Name = Literal["event", "record", "course", "parameters", "asyncapi", "openapi"]


@app.command()
def schema(name: Annotated[Name, typer.Argument(help="The first four are JSON Schemas.")]) -> None:
    """Print a JSON Schema, AsyncAPI for the topics, or OpenAPI for the HTTP routes."""
    from streams import schemas
    from streams.settings import load_settings

    if name == "openapi":
        from streams.web import openapi

        document = openapi.document()
    elif name == "asyncapi":
        document = schemas.asyncapi(load_settings().prefix)
    else:
        document = schemas.json_schema(name)
    typer.echo(json.dumps(document, indent=2))
