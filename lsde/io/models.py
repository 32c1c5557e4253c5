"""Save, load and pickle estimators, all through the schema and its migrations."""

import os
from typing import Any

from lsde.io import container, schema, version_1, version_2, version_3, version_4
from lsde.io.parts import Tree

# For each format version, the function that upgrades an estimator's record to the next.
MIGRATIONS = {
    1: version_1.upgrade,
    2: version_2.upgrade,
    3: version_3.upgrade,
    4: version_4.upgrade,
}

# The attribute in which a pickle has its format version. Those of version 1 lack it.
_VERSION_KEY = "_lsde_format_version"

# The attributes of a pickle that a migration may read, change or remove.
_MIGRATED_ATTRIBUTES = "_state", "polish", "refine_patches"


def save(path: str | os.PathLike[str], model: Any) -> None:
    """Write an estimator to exactly this path, atomically."""
    container.write(path, schema.VERSION, schema.encode(model))


def load(path: str | os.PathLike[str]) -> Any:
    """Read an estimator written by its ``save``. Nothing in the file is executed.

    Raises ValueError if the file is truncated, damaged, foreign or from a newer release.
    """
    with open(path, "rb") as file:
        try:
            version, record = container.read(file, schema.VERSION)
            if version <= schema.VERSION:
                return schema.decode(_migrate(record, version))
        except Exception as error:  # zipfile, numpy and json each fail in their own ways
            raise ValueError(
                f"{os.fspath(path)!r} is not a model saved by lsde, or it is truncated or damaged "
                f"({type(error).__name__}: {error}). Restore it from a copy or save it again."
            ) from error
    raise _too_new_error(repr(os.fspath(path)), version)


def encode_for_pickle(model: Any) -> dict[str, Any]:
    """Return an estimator's attributes for a pickle, with the fitted state encoded as records.

    The pickle then names none of the internal classes, which are free to change.
    """
    attributes = vars(model) | {_VERSION_KEY: schema.VERSION}
    if "_state" in attributes:
        attributes["_state"] = schema.encode(attributes["_state"])
    return attributes


def decode_from_pickle(estimator_class: type, attributes: dict[str, Any]) -> dict[str, Any]:
    """Return an estimator's attributes, from those in a pickle of any release.

    ``estimator_class`` may be a user's subclass.
    """
    attributes = dict(attributes)
    version = attributes.pop(_VERSION_KEY, 1)
    if version > schema.VERSION:
        raise _too_new_error("The pickle", version)
    fields = {name: attributes.pop(name) for name in _MIGRATED_ATTRIBUTES if name in attributes}
    if version == 1 and "_state" in fields:
        fields["_state"] = version_1.encode_unpickled(fields["_state"])
    class_names = (base.__name__ for base in estimator_class.__mro__)
    estimator_name = next(name for name in class_names if name in schema.ESTIMATORS)
    migrated = _migrate(schema.record(estimator_name, fields), version)
    return schema.decode_fields(migrated["fields"]) | attributes


def _migrate(record: Tree, version: int) -> Tree:
    """Upgrade an estimator's record from this format version to the current one."""
    for step in range(version, schema.VERSION):
        record = MIGRATIONS[step](record)
    return record


def _too_new_error(subject: str, version: int) -> ValueError:
    return ValueError(
        f"{subject} has format version {version}, and this lsde reads up to version "
        f"{schema.VERSION}. If a newer release saved it, upgrade lsde."
    )
