"""The JSON records that we store. Each has a `format`, and a `checksum` of all the rest."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cellweave.errors import check_format, reading_stored


def read_record(path: Path, newest: int) -> dict[str, Any]:
    """Return a stored record, unless it has changed since, or its format is above `newest`."""
    with reading_stored(path):
        record = json.loads(path.read_bytes())
        check_format(path, record["format"], newest)
        return unsealed(record)


def sealed(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return a record with its checksum, which does not depend on how the JSON is laid out."""
    text = json.dumps(json.loads(json.dumps(record)), sort_keys=True)
    return {**record, "checksum": f"{zlib.crc32(text.encode()):08x}"}


def unsealed(record: Mapping[str, Any]) -> dict[str, Any]:
    """Return a record without its checksum. Raises a ValueError if that does not match."""
    content = {key: value for key, value in record.items() if key != "checksum"}
    if sealed(content)["checksum"] != record.get("checksum"):
        raise ValueError("its checksum does not match")
    return content
