"""What MCP clients, and the APIs of their models, refuse in a list of tools."""

import json
import os
import re
import subprocess
from collections import Counter

from tests.support.programs import require_node_package

# Gemini's API has no field for any other keyword.
KEYWORDS = {
    *("type", "title", "description", "default", "enum", "anyOf", "minimum", "maximum"),
    *("minLength", "maxLength", "items", "minItems", "maxItems"),
    *("properties", "required", "additionalProperties"),
}
TYPES = ("string", "integer", "number", "boolean", "null", "array", "object")

_COMPILE = """
const schemas = JSON.parse(require("node:fs").readFileSync(0, "utf8"));
for (const Ajv of [require("ajv"), require("ajv/dist/2020")]) {
  const ajv = new Ajv({ strict: true });
  schemas.forEach((schema) => ajv.compile(schema));
}
"""


def refusals(tools):
    """`tools` are as the protocol sends them."""
    names = Counter(tool["name"] for tool in tools)
    found = [f"{name}: is listed twice" for name, count in names.items() if count > 1]
    return found + [f"{tool['name']}: {each}" for tool in tools for each in _of_tool(tool)]


def compile_with_ajv(tools):
    """VS Code checks a schema as draft 7, and Anthropic's API as draft 2020-12."""
    node, modules = require_node_package("ajv")
    done = subprocess.run(
        [node, "-e", _COMPILE],
        input=json.dumps([tool["inputSchema"] for tool in tools]),
        env=os.environ | {"NODE_PATH": str(modules)},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.returncode == 0, done.stderr


def _of_tool(tool):
    name, schema = tool["name"], tool["inputSchema"]
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]*", name):
        yield "OpenAI or Gemini refuses the name's characters"
    if len(f"mcp__leasewright__{name}") > 64 or len(f"leasewright:{name}") >= 60:
        yield "the name is too long for Claude Code or Cursor"
    if not 0 < len(tool["description"].encode("utf-16-le", "replace")) // 2 <= 1024:
        yield "OpenAI refuses a description of this length"
    if schema.get("type") != "object" or "properties" not in schema or "anyOf" in schema:
        yield "Anthropic and OpenAI need a plain object at the top"
    yield from _of_json(tool)
    yield from _of_schema(schema, "", 1)


def _of_json(value):
    if isinstance(value, dict | list):
        for each in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _of_json(each)
    elif isinstance(value, str) and re.search("[\ud800-\udfff]", value):
        yield f"{value!r} is not Unicode"
    elif isinstance(value, int | float) and not -(2**53) < value < 2**53:
        yield f"JavaScript cannot pass on {value}"


def _of_schema(schema, at, depth):
    if depth > 32:
        yield f"{at} is too deep for Gemini"
    if unknown := schema.keys() - KEYWORDS:
        yield f"{at} has {sorted(unknown)}"
    if "anyOf" in schema:
        if len(schema) > 1 or not schema["anyOf"]:
            yield f"Gemini needs {at} to have alternatives and nothing else"
    elif schema.get("type") not in TYPES:
        yield f"Gemini needs one type for {at}"
    if schema.get("type") == "array" and not isinstance(schema.get("items"), dict):
        yield f"VS Code needs items for {at}"
    listed = schema.get("enum", ["any"])
    if not listed or not all(isinstance(each, str) and each for each in listed):
        yield f"Gemini refuses the enum of {at}"
    properties = schema.get("properties", {})
    if not properties.keys() >= set(schema.get("required", ())):
        yield f"Gemini refuses {at}, which requires what it does not have"
    for name in properties:
        if not re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name):
            yield f"Anthropic refuses the name {at}/{name}"
    inner = [*properties.items(), *enumerate(schema.get("anyOf", ()))]
    inner += [(word, schema.get(word)) for word in ("items", "additionalProperties")]
    for name, each in inner:
        if isinstance(each, dict):
            yield from _of_schema(each, f"{at}/{name}", depth + 1)


def published_names(schema):
    """By real name, as an agent reads them from the descriptions."""
    found = {}
    if isinstance(schema, dict):
        for name, each in schema.get("properties", {}).items():
            words = each.get("anyOf", [each])[0].get("description", "")
            if real := re.match(r"The task calls this (.*)\.", words):
                found[real[1]] = name
    if isinstance(schema, dict | list):
        for each in schema.values() if isinstance(schema, dict) else schema:
            found |= published_names(each)
    return found
