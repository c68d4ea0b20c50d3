"""The journal's schema as a set of facts, one a line, so that an addition only adds lines.

A field is named by its path from an event's tag. Classes with no tag may therefore be renamed freely.
`python -m tests.formats.schema > tests/formats/schema.txt` takes a new snapshot, which a release does.
"""

import msgspec
from msgspec import inspect

from loopwatch.core.model.commands import Command
from loopwatch.core.model.events import Event


def journal_facts():
    return facts_of(Event) | facts_of(Command)


def facts_of(union):
    found = set()
    for struct in inspect.type_info(union).types:
        found.update(_struct_facts(f"{struct.tag_field}:{struct.tag}", struct))
    return found


def breaks(released, current):
    """What would stop a stored run from reading as it did: a lost fact, or a new field with no default."""
    records = {fact.removesuffix(" is a record") for fact in released if fact.endswith(" is a record")}
    demanded = {
        fact
        for fact in current - released
        if fact.endswith(" is required") and fact.rpartition(".")[0] in records
    }
    return sorted((released - current) | demanded)


def _struct_facts(path, struct):
    yield f"{path} is a record"
    for field in struct.fields:
        name = f"{path}.{field.encode_name}"
        if field.required:
            yield f"{name} is required"
        else:
            default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
            yield f"{name} defaults to {msgspec.json.encode(default).decode()}"
        yield from _type_facts(name, field.type)


def _type_facts(path, kind):
    match kind:
        case inspect.UnionType():
            for member in kind.types:
                yield from _type_facts(path, member)
        case inspect.StructType(tag=None):
            yield from _struct_facts(path, kind)
        case inspect.StructType():
            yield f"{path} takes {kind.tag_field}:{kind.tag}"
        case inspect.LiteralType():
            for value in kind.values:
                yield f"{path} takes {value!r}"
        case inspect.DictType():
            yield from _type_facts(f"{path}[key]", kind.key_type)
            yield from _type_facts(f"{path}[value]", kind.value_type)
        case inspect.TupleType():
            for place, member in enumerate(kind.item_types):
                yield from _type_facts(f"{path}[{place}]", member)
        case inspect.CollectionType():
            yield from _type_facts(f"{path}[]", kind.item_type)
        case _:
            yield f"{path} takes {type(kind).__name__.removesuffix('Type').lower()}"


if __name__ == "__main__":
    print("\n".join(sorted(journal_facts())))
