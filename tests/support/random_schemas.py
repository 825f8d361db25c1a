"""Random JSON Schemas. They draw on few names and values, so that their keywords collide."""

import random
from collections.abc import Callable
from typing import Any

_DRAFTS = [
    None,
    None,
    "http://json-schema.org/draft-04/schema#",
    "http://json-schema.org/draft-07/schema#",
    "https://json-schema.org/draft/2019-09/schema",
]
_Maker = Callable[[], dict[str, Any]]
_TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]
_NAMES = ["a", "b", "ab", 'q"/', "é"]
_NUMBERS = [-12, -1.5, -1, -0.25, 0, 0.4, 1, 2, 2.5, 9.99, 10, 100]
_VALUES = [None, True, False, 0, 1, 2.5, "", "a", "ab", "é\n", [], [1, "a"], {}, {"a": 1}]
_PATTERNS = ["^a", "b$", "^[a-c]+$", r"\d", r"^\W$", r"^(?!a)\w{1,3}$", '^.?"|é', r"^\S\s?$", "^$"]
# Those that `jsonschema` can check with no other package.
_FORMATS = ["date", "email", "ipv4", "ipv6", "uuid", "regex", "path"]


def tangled_schema(rng: random.Random) -> dict[str, Any]:
    """Any keywords, in any combination. It may well allow nothing."""
    draft = rng.choice(_DRAFTS)
    is_old = draft is not None

    def some(items: list[Any], most: int) -> list[Any]:
        return rng.sample(items, rng.randint(1, most))

    def schema(depth: int, may_refer: bool) -> dict[str, Any]:
        def inner() -> dict[str, Any]:
            return schema(depth - 1, may_refer=True)

        def same() -> dict[str, Any]:
            return schema(depth - 1, may_refer)

        def count(name: str) -> dict[str, Any]:
            return {rng.choice(["min", "max"]) + name: rng.randint(0, 3)}

        def bound() -> dict[str, Any]:
            side, number = rng.choice(["Minimum", "Maximum"]), rng.choice(_NUMBERS)
            if draft and "04" in draft:
                return {side.lower(): number, "exclusive" + side: rng.random() < 0.5}
            return {rng.choice([side.lower(), "exclusive" + side]): number}

        def first_items() -> dict[str, Any]:
            if is_old:
                return {"items": [inner(), inner()], "additionalItems": inner()}
            return {"prefixItems": [inner(), inner()]}

        numeric: list[_Maker] = [
            bound,
            bound,
            lambda: {"multipleOf": rng.choice([0.25, 0.5, 1, 3])},
        ]
        by_type: dict[str, list[_Maker]] = {
            "integer": numeric,
            "number": numeric,
            "string": [
                lambda: count("Length"),
                lambda: {"pattern": rng.choice(_PATTERNS)},
                lambda: {"format": rng.choice(_FORMATS)},
            ],
            "array": [
                lambda: count("Items"),
                lambda: {"items": inner()},
                first_items,
                lambda: {"uniqueItems": True, "items": {"enum": some(_VALUES[3:], 4)}},
            ],
            "object": [
                lambda: {"properties": {name: inner() for name in some(_NAMES, 4)}},
                lambda: {"properties": {name: inner() for name in some(_NAMES, 2)}},
                lambda: {"required": some(_NAMES, 2)},
                lambda: {"additionalProperties": rng.choice([False, inner()])},
                lambda: {"patternProperties": {key: inner() for key in some(_PATTERNS, 2)}},
                lambda: {"propertyNames": rng.choice([{"enum": _NAMES[:3]}, {"maxLength": 1}])},
                lambda: count("Properties"),
                lambda: {rng.choice(["dependencies", "dependentRequired"]): {"a": ["b"]}},
            ],
        }
        logic: list[_Maker] = [
            lambda: {rng.choice(["allOf", "anyOf", "oneOf"]): [same(), same()]},
            lambda: {"oneOf": [same(), same(), same()]},
            lambda: {"not": same()},
            lambda: {"if": same(), "then": same(), "else": same()},
        ]
        if depth < 0:
            return {"type": rng.choice(_TYPES)}
        kind = rng.choice(_TYPES + ["object"] * 2 * depth)
        result: dict[str, Any] = {}
        if rng.random() < 0.8:
            result["type"] = kind if rng.random() < 0.8 else list({kind: 0, "null": 0})
        for _ in range(rng.randint(0, 3) if kind in by_type else 0):
            result |= rng.choice(by_type[kind])()
        if depth > 0 and rng.random() < 0.5:
            result |= rng.choice(logic)()
        if rng.random() < 0.1:
            result |= rng.choice([{"enum": some(_VALUES[3:], 9)}, {"const": rng.choice(_VALUES)}])
        if may_refer and rng.random() < 0.1:
            result["$ref"] = rng.choice(["#", "#/definitions/part"])
        return result

    root = schema(2, may_refer=False) | {"definitions": {"part": schema(1, may_refer=False)}}
    return root | ({"$schema": draft} if draft else {})


def schema_with_instance(rng: random.Random, depth: int = 2) -> tuple[dict[str, Any], Any]:
    """A schema such as an application has, and a valid value whose members are in its order."""
    value: Any
    kinds = ["text", "pattern", "number", "integer", "enum", "union"]
    kind = rng.choice(kinds + ["object", "object", "array"] * 2 * depth)
    if kind == "text":
        text = "".join(rng.choices('the "é\\/\n\x01😀', k=rng.randint(0, 6)))
        return {"type": "string", "minLength": len(text) // 2, "maxLength": len(text)}, text
    if kind == "pattern":
        keyword, rule, text = rng.choice(
            [
                ("pattern", r"^[^@]+@\w+$", 'é "the"@a_1'),
                ("pattern", r"\d{2}", "a\t12 the"),
                ("format", "date", "2024-02-29"),
                ("format", "uri", "https://a.example:80/b%20c?d=e#f"),
            ]
        )
        return {"type": "string", keyword: rule}, text
    if kind in ("number", "integer"):
        numbers = [number for number in _NUMBERS if kind == "number" or number % 1 == 0]
        low, value = sorted(rng.sample(numbers, 2))
        high = rng.choice([number for number in _NUMBERS if number >= value])
        return {"type": kind, "exclusiveMinimum": low, "maximum": high}, value
    if kind == "enum":
        values = rng.sample(_VALUES, 3)
        return {"enum": values}, values[0]
    if kind == "union":
        inner, value = schema_with_instance(rng, 0)
        return {"anyOf": [{"type": "null"}, inner]}, value
    if kind == "array":
        inner, value = schema_with_instance(rng, depth - 1)
        size = rng.randint(0, 2)
        return {"type": "array", "items": inner, "minItems": size}, [value] * size
    members = {name: schema_with_instance(rng, depth - 1) for name in rng.sample(_NAMES, 3)}
    value = {name: member[1] for name, member in members.items() if rng.random() < 0.7}
    return {
        "type": "object",
        "properties": {name: member[0] for name, member in members.items()},
        "required": [name for name in value if rng.random() < 0.5],
    }, value | rng.choice([{}, {"the": [None]}])
