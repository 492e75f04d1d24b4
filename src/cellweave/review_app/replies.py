"""The forms of requests and replies."""

import json
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_json
from starlette.responses import Response

from cellweave.surfaces.meshes import Mesh

Whole = Annotated[int, Field(ge=0, lt=2**32)]


class Form(BaseModel):
    """A request, in which a misspelt key or a NaN is an error."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def reply(content: Any) -> Response:
    """Send JSON, with null for NaN."""
    body = to_json(content, inf_nan_mode="null", fallback=lambda value: value.tolist())
    return Response(body, media_type="application/json")


def refusal(status: int, reason: str, headers: Mapping[str, str]) -> Response:
    """Send the reason: as plain text if the request's `headers` ask for a page, and as JSON to a script."""
    if "text/html" in headers.get("accept", ""):
        return Response(reason, status, media_type="text/plain")
    return Response(json.dumps({"error": reason}), status, media_type="application/json")


def arrays_reply(arrays: Mapping[str, np.ndarray], **facts: Any) -> Response:
    """Send the length of a JSON header, the header, and the arrays that it lists, each padded to 4 bytes."""
    typed = {
        name: array if array.dtype.name in ("uint8", "uint16", "uint32") else array.astype(np.float32)
        for name, array in arrays.items()
    }
    listed = [(name, array.dtype.name, array.shape) for name, array in typed.items()]
    header = json.dumps({"arrays": listed, **facts}).encode()
    parts = [len(header).to_bytes(4, "little"), header, *(array.tobytes() for array in typed.values())]
    body = b"".join(piece for part in parts for piece in (part, bytes(-len(part) % 4)))
    return Response(body, media_type="application/octet-stream")


def meshes_reply(meshes: Sequence[Mesh], **facts: Any) -> Response:
    """Send meshes one after another; `sizes` has each one's label and its counts of vertices and faces."""
    arrays = {
        "sizes": np.array([(m.label, len(m.vertices), len(m.faces)) for m in meshes], np.uint32),
        "vertices": np.concatenate([np.empty((0, 3)), *(mesh.vertices for mesh in meshes)]),
        "faces": np.concatenate([np.empty((0, 3), int), *(mesh.faces for mesh in meshes)]).astype(np.uint32),
    }
    return arrays_reply(arrays, **facts)
