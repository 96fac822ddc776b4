"""Holds a snapshot of the settings for reading and saving files, taken when an RDD is made."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple


class ErrorPolicy(NamedTuple):
    """The faults in an input that a job tolerates. They change rows, so reuse keys include them."""

    permissive: bool = False
    skips_corrupt: bool = False
    skips_missing: bool = False


STRICT = ErrorPolicy()


@dataclass(frozen=True)
class S3Options:
    """The server and the credentials for a bucket. AWS's own configuration fills in each None."""

    endpoint: str | None = None
    region: str | None = None
    uses_tls: bool = True
    path_style: bool | None = None
    anonymous: bool = False
    access_key: str | None = field(default=None, repr=False)
    secret_key: str | None = field(default=None, repr=False)
    session_token: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class FileConfig:
    errors: ErrorPolicy = STRICT
    delimiter: str | None = None
    """The text that ends a record of `textFile`. None means that line breaks end records."""
    recursive: bool = False
    """If set, even the readers that skip sub-folders by default enter them."""
    least_split_bytes: int = 1
    infers_partition_types: bool = True
    overwrites: bool = False
    keeps_unchanged: bool = False
    """If set, an overwrite leaves alone the partition folders that it would not change."""
    marks_success: bool = True
    text_codec: str | None = None
    s3: Mapping[str, S3Options] = field(default_factory=dict)
    """The options of each bucket. The entry with an empty name applies to all other buckets."""

    def s3_options(self, location: str) -> S3Options | None:
        if not location.startswith("s3"):
            return None
        return self.s3.get(location.split("/")[2]) or self.s3.get("")


DEFAULTS = FileConfig()
