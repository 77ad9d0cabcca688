"""The routes, by the schema that the server publishes."""

from contextlib import closing

from enactor import connect
from enactor.web import asgi_app
from tests.compatibility.of_python import spelled


def surface():
    with closing(connect(":memory:")) as db:
        return described(asgi_app(db, token="a-test-token").openapi())


def described(document):
    shapes, found = document["components"]["schemas"], {}
    for path, methods in sorted(document["paths"].items()):
        for method, route in methods.items():
            name = f"{method.upper()} {path}"
            found[f"request {name}"] = [*_inputs(route, shapes)]
            found[f"response {name}"] = [
                f"{status} {media} {_type(content.get('schema', {}))}".rstrip()
                for status, response in sorted(route["responses"].items())
                for media, content in response.get("content", {}).items()
                if status in ("200", "4XX")
            ] + [str(status) for status in sorted(route["responses"]) if status not in ("200", "4XX")]
            found[f"accepts {name}"] = [*_input_types(route, shapes)]
    for name in sorted(
        _reached([each["responses"] for path in document["paths"].values() for each in path.values()], shapes)
    ):
        fields, always = shapes[name].get("properties", {}), shapes[name].get("required", ())
        found[f"shape {name}"] = [f"{each} {_type(it)}{' always' * (each in always)}" for each, it in fields.items()]
        found[f"shape {name}"] += shapes[name].get("enum", ())
    return {subject: parts for subject, parts in found.items() if parts or not subject.startswith("accepts")}


def _fields(route, shapes):
    """The name and schema of each input, and whether it is required."""
    for each in route.get("parameters", ()):
        yield f"{each['in']} {each['name']}", each["schema"], each["required"]
    for content in route.get("requestBody", {}).get("content", {}).values():
        for name in _names(content["schema"]):
            for field, schema in shapes[name].get("properties", {}).items():
                yield f"body {field}", schema, field in shapes[name].get("required", ())


def _inputs(route, shapes):
    if route.get("requestBody", {}).get("required"):
        yield "a body"
    for name, schema, required in _fields(route, shapes):
        yield name if required else f"{name} = {spelled(schema.get('default'))}"


def _input_types(route, shapes):
    for name, schema, _ in _fields(route, shapes):
        yield from (f"{name} {_type(each)}" for each in schema.get("anyOf", [schema]))


def _type(schema):
    if "$ref" in schema:
        return schema["$ref"].rpartition("/")[2]
    if "anyOf" in schema:
        return "/".join(sorted(map(_type, schema["anyOf"])))
    return f"[{_type(schema['items'])}]" if "items" in schema else schema.get("type", "any")


def _names(data):
    """Of the shapes that some part of the document refers to."""
    if isinstance(data, dict):
        return [_type(data)] if "$ref" in data else _names(list(data.values()))
    return [name for each in data for name in _names(each)] if isinstance(data, list) else []


def _reached(data, shapes):
    found, unseen = set(), _names(data)
    while unseen:
        if (name := unseen.pop()) not in found:
            found.add(name)
            unseen += _names(shapes[name])
    return found
