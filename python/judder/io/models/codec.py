"""Codecs between objects and the tree that a model file stores: JSON with arrays as leaves."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from judder.errors import ModelFileError


@dataclass(frozen=True)
class Codec:
    """``write`` converts an object to a tree, and ``read`` converts it back.

    ``keys`` has the stored keys of this codec and of those nested in it.
    """

    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]
    keys: frozenset[str] = frozenset()


class Field(NamedTuple):
    """A stored ``key``, which must never change, and the ``attribute`` that holds its value."""

    key: str
    attribute: str
    codec: Codec


class Variant(NamedTuple):
    """One alternative of a tagged union: ``key`` is the stored tag of ``value_type``."""

    key: str
    value_type: type
    codec: Codec


def _create_leaf_codec(write: Callable[[Any], Any], *accepted_types: type) -> Codec:
    def read(value: Any) -> Any:
        if not isinstance(value, accepted_types):
            expected = accepted_types[0].__name__
            raise ModelFileError(
                f"expected a stored {expected}, not {value!r:.40}",
                code="damaged_file",
                expected=expected,
            )
        return value

    return Codec(write, read)


FLOAT = _create_leaf_codec(float, float, int)
INTEGER = _create_leaf_codec(int, int)
STRING = _create_leaf_codec(str, str)
BOOLEAN = _create_leaf_codec(bool, bool)
ARRAY = _create_leaf_codec(np.asarray, np.ndarray)


def make_optional(codec: Codec) -> Codec:
    return Codec(
        lambda value: None if value is None else codec.encode(value),
        lambda tree: None if tree is None else codec.decode(tree),
        codec.keys,
    )


def make_sequence(codec: Codec, container: type = list) -> Codec:
    return Codec(
        lambda values: [codec.encode(value) for value in values],
        lambda trees: container(map(codec.decode, trees)),
        codec.keys,
    )


def make_mapping(codec: Codec) -> Codec:
    """Return the codec of a dict with arbitrary string keys."""
    return Codec(
        lambda values: {name: codec.encode(value) for name, value in values.items()},
        lambda trees: {name: codec.decode(tree) for name, tree in trees.items()},
        codec.keys,
    )


def make_record(constructor: Callable[..., Any], *fields: Field) -> Codec:
    """Return the codec of a class whose ``constructor`` takes the attributes as keywords."""

    def write(value: Any) -> dict[str, Any]:
        return {key: codec.encode(getattr(value, attribute)) for key, attribute, codec in fields}

    def read(tree: dict[str, Any]) -> Any:
        return constructor(
            **{attribute: codec.decode(tree[key]) for key, attribute, codec in fields}
        )

    return Codec(write, read, _collect_keys(*fields))


def make_union(*variants: Variant) -> Codec:
    """Return the codec of a tagged union, stored as an object whose only key is the tag."""
    variants_by_type = {variant.value_type: variant for variant in variants}
    codecs_by_key = {variant.key: variant.codec for variant in variants}

    def write(value: Any) -> dict[str, Any]:
        variant = variants_by_type[type(value)]
        return {variant.key: variant.codec.encode(value)}

    def read(tree: dict[str, Any]) -> Any:
        ((key, content),) = tree.items()
        return codecs_by_key[key].decode(content)

    return Codec(write, read, _collect_keys(*variants))


def _collect_keys(*entries: Field | Variant) -> frozenset[str]:
    return frozenset(key for entry in entries for key in (entry.key, *entry.codec.keys))
