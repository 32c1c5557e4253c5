"""Save, load and pickle estimators, all through the schema and its migrations."""

import os
from typing import Any

from lsde.io import container, schema, version_1, version_2, version_3, version_4

# Each takes a tree of the version named to the next.
MIGRATIONS = {
    1: version_1.upgrade,
    2: version_2.upgrade,
    3: version_3.upgrade,
    4: version_4.upgrade,
}
_VERSION_KEY = "_lsde_format_version"


def save(path: str | os.PathLike[str], model: Any) -> None:
    container.write(path, schema.VERSION, schema.encode(model))


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator written by its ``save``. Nothing in the file is executed.

    Raises ValueError if the file is truncated, damaged, foreign or from a newer release.
    """
    with open(path, "rb") as file:
        try:
            version, tree = container.read(file, schema.VERSION)
            if version <= schema.VERSION:
                return schema.decode(_migrate(tree, version))
        except Exception as error:  # zipfile, numpy and json each fail in their own ways
            raise ValueError(
                f"{os.fspath(path)!r} is not a model saved by lsde, or it is truncated or damaged "
                f"({type(error).__name__}: {error}). Restore it from a copy or save it again."
            ) from error
    raise _too_new(repr(os.fspath(path)), version)


def pickled(model: Any) -> dict[str, Any]:
    """An estimator's attributes, with the fitted state as a tree that names no class of ours."""
    attributes = vars(model) | {_VERSION_KEY: schema.VERSION}
    if "_state" in attributes:
        attributes["_state"] = schema.encode(attributes["_state"])
    return attributes


def unpickled(kind: type, attributes: dict[str, Any]) -> dict[str, Any]:
    """The reverse, for a pickle of any release. ``kind`` may be a user's subclass."""
    attributes = dict(attributes)
    version = attributes.pop(_VERSION_KEY, 1)
    if version > schema.VERSION:
        raise _too_new("The pickle", version)
    state = {"_state": attributes.pop("_state")} if "_state" in attributes else {}
    if version == 1:
        state = {name: version_1.tree_of(value) for name, value in state.items()}
    name = next(base.__name__ for base in kind.__mro__ if base.__name__ in schema.ESTIMATORS)
    # A migration may need these two, which it may change or remove.
    state |= {key: attributes.pop(key) for key in ("polish", "refine_patches") if key in attributes}
    migrated = _migrate(schema.record(name, state), version)["fields"]
    return {name: schema.decode(value) for name, value in migrated.items()} | attributes


def _migrate(tree: Any, version: int) -> Any:
    for step in range(version, schema.VERSION):
        tree = MIGRATIONS[step](tree)
    return tree


def _too_new(what: str, version: int) -> ValueError:
    return ValueError(
        f"{what} has format version {version}, and this lsde reads up to version "
        f"{schema.VERSION}. If a newer release saved it, upgrade lsde."
    )
