"""Writes and reads `_schema.json`, the sidecar in which `saveAsCsvFile` records types and options.

Without it, a reader could not tell the text "7" from the number 7.
"""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ....errors import InputError, OutputError
from ...config import S3Options
from ...filesystems import file_system_of
from ...filesystems.base import InputFile, is_hidden
from ...overlap import overlapped_map
from ...streams import open_file
from ...types.schema import Schema, parse_schema
from .options import CsvOptions

if TYPE_CHECKING:
    from ...output.folder import OutputFolder

SIDECAR_NAME = "_schema.json"


def sidecar_content(types: Mapping[str, type], sep: str, header: bool, null: str) -> bytes:
    names = {name: kind.__name__ for name, kind in types.items()}
    sidecar = {"minispark_csv": 1, "types": names, "sep": sep, "header": header, "nullValue": null}
    return json.dumps(sidecar, indent=2).encode() + b"\n"


def sidecar_files(output: OutputFolder, content: bytes, folders: Iterable[str]) -> dict[str, bytes]:
    """Returns the sidecar of each sub-folder of a save. It must also fit any parts that stay."""
    paths = [os.path.join(folder, SIDECAR_NAME) for folder in folders]
    if output.replacement.mode == "append":
        paths = [p for p in paths if _may_describe(f"{output.path}/{p}", output.s3, content)]
    return dict.fromkeys(paths, content)


def _may_describe(location: str, s3: S3Options | None, content: bytes) -> bool:
    folder = os.path.dirname(location)
    old, new = _read(location, s3), _parse(content, location)
    if old is None or new is None:
        return all(map(is_hidden, file_system_of(folder, s3).names(folder)))
    if old["types"] and new["types"] and repr(old) != repr(new):
        raise OutputError(
            f"cannot append to {folder}: its parts have {_described(old)}, but these rows have "
            f"{_described(new)}; pass the same schema= and options as before"
        )
    return not old["types"]


def _described(sidecar: Mapping[str, Any]) -> dict[str, Any]:
    return {**sidecar, "types": {name: kind.__name__ for name, kind in sidecar["types"].items()}}


def apply_sidecars(options: CsvOptions, files: Sequence[InputFile]) -> CsvOptions:
    """Fills in the options that were left open, if every file was saved the same way."""
    places = [file.location.rpartition("/") for file in files]
    if not places or not all(name.startswith("part-") for _, _, name in places):
        return options
    folders = {place[0]: file.s3 for place, file in zip(places, files, strict=True)}
    sidecars = overlapped_map(lambda at: _read(f"{at}/{SIDECAR_NAME}", folders[at]), list(folders))
    sidecars = [sidecar for sidecar in sidecars if sidecar is None or sidecar["types"]]
    if not sidecars or None in sidecars:
        return options
    first, *others = filter(None, sidecars)
    if any(
        sidecar[key] != first[key] for sidecar in others for key in ("sep", "header", "nullValue")
    ):
        return options
    types = {
        name: kind if all(sidecar["types"].get(name) is kind for sidecar in others) else None
        for name, kind in first["types"].items()
        if all(name in sidecar["types"] for sidecar in others)
    }
    header = first["header"] if options.header is None else options.header
    keeps_types = header == first["header"] and options.infer
    return replace(
        options,
        schema=_overlay(options.schema, types, header) if keeps_types else options.schema,
        sep=options.sep or first["sep"],
        header=header,
        is_saved=True,
        multi_line=True,
        skip_repeated_header=bool(options.skip_repeated_header),
        skip=options.skip or 0,
        decimal=options.decimal or ".",
        nulls=(*options.nulls, first["nullValue"]),
        trim=bool(options.trim),
        skip_blank_rows=bool(options.skip_blank_rows),
    )


def _overlay(given: Schema | None, saved: dict[str, Any], header: bool) -> Schema | None:
    """Fills the gaps in the user's schema with the saved types."""
    if given is None:
        return Schema(saved, partial=header) if saved else None
    if given.partial:
        return Schema({**saved, **given.types}, partial=header)
    return Schema({name: kind or saved.get(name) for name, kind in given.types.items()})


def _read(location: str, s3: S3Options | None) -> dict[str, Any] | None:
    """Returns the content of a sidecar, or None if it is absent or another tool wrote it."""
    system = file_system_of(location, s3)
    if not system.exists(location):
        return None
    with open_file(system.files(location)[0]) as file:
        return _parse(file.read_at(0, file.size), location)


def _parse(text: bytes, location: str) -> dict[str, Any] | None:
    if b'"minispark_csv"' not in text:
        return None
    try:
        sidecar = json.loads(text)
        schema = parse_schema(sidecar["types"] or None)
        return {
            "types": schema.types if schema else {},
            "sep": str(sidecar["sep"]),
            "header": bool(sidecar["header"]),
            "nullValue": str(sidecar["nullValue"]),
        }
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{location} is damaged ({error}); delete it to have the types inferred"
        ) from None
