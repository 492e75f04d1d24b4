"""AnnData, laid out as scanpy and squidpy expect it."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy.sparse import csr_matrix

from cellweave.errors import import_extra
from cellweave.io.samples.design import renamed_apart
from cellweave.measurement.intensities import intensity_columns, unique_names
from cellweave.result import Result


def joined(parts: Mapping[str, Any], images: pd.DataFrame) -> Any:
    """Join the AnnData of several images, by name. `images` describes each, for the first columns of obs."""
    anndata = import_extra("anndata", "anndata", "Exporting to AnnData")
    # An empty table's columns have no type, and would take away that of all the others.
    filled = {name: part for name, part in parts.items() if part.n_obs} or parts
    whole = anndata.concat(
        filled, join="outer", index_unique="/", pairwise=True, uns_merge="same", fill_value=np.nan
    )
    about = images.loc[np.repeat(list(filled), [part.n_obs for part in filled.values()])]
    obs = pd.concat([renamed_apart(about, whole.obs.columns).set_axis(whole.obs_names), whole.obs], axis=1)
    whole.obs = _storable(obs)
    runs = {name: json.loads(part.uns["cellweave"]["run"]) for name, part in parts.items()}
    whole.uns.setdefault("cellweave", {})["runs"] = json.dumps(runs)
    return whole


def _storable(obs: pd.DataFrame) -> pd.DataFrame:
    """HDF5 takes no column of mixed types, such as calls with blanks, and no slash in a column's name."""
    obs = obs.rename(columns=lambda name: name.replace("/", "_"))
    for name, column in obs.items():
        if column.dtype.kind == "O":
            obs[name] = column.astype(
                "boolean" if infer_dtype(column) in ("boolean", "empty") else "category"
            )
    return obs


def anndata_of(result: Result) -> Any:
    """Return objects by channels, with their positions and the graph of their neighbours."""
    anndata = import_extra("anndata", "anndata", "Exporting to AnnData")
    table, contacts = result.table, result.contacts
    markers = unique_names(result.run["input"]["channels"]) if result.run["input"] else []
    whole = "nucleus" if result.kind == "nuclei" else "cell"
    columns = intensity_columns(table, markers) or {f"{whole}_mean": []}
    layers = {name: table[names].to_numpy(np.float32) for name, names in columns.items()}
    obs = table.drop(columns=[name for names in columns.values() for name in names])
    times = ["t"] if "t" in table else []
    obs.index = pd.Index(
        ["_".join(map(str, key)) for key in table[[*times, "label"]].to_numpy()], dtype=object
    )

    z, y, x = result.voxel_size
    spacing = [x, y, z or (x if result.objects.shape[-3] == 1 else None)]
    positions = table[["x", "y", "z"]].to_numpy(float) * (spacing if all(spacing) else 1)
    rows = pd.MultiIndex.from_frame(table[[*times, "label"]])

    def ends(pairs: pd.DataFrame) -> list[np.ndarray]:
        return [rows.get_indexer(pd.MultiIndex.from_frame(pairs[[*times, f"label_{end}"]])) for end in "ab"]

    def graph(values: np.ndarray, a: np.ndarray, b: np.ndarray) -> csr_matrix:
        return csr_matrix(
            (np.tile(values, 2), (np.r_[a, b], np.r_[b, a])), shape=(len(table),) * 2, dtype=float
        )

    a, b = ends(result.tables.get("neighbours", contacts))
    graphs = {
        "spatial_connectivities": graph(np.ones(len(a)), a, b),
        "spatial_distances": graph(np.linalg.norm(positions[a] - positions[b], axis=1), a, b),
    }
    if contacts["contact_um2"].notna().all():
        graphs["contact_um2"] = graph(contacts["contact_um2"].to_numpy(), *ends(contacts))
    neighbours = {
        "connectivities_key": "spatial_connectivities",
        "distances_key": "spatial_distances",
        "params": {
            "coord_type": "generic",
            "method": "distance" if "neighbours" in result.tables else "contact",
        },
    }
    return anndata.AnnData(
        X=layers.pop(f"{whole}_mean"),
        obs=_storable(obs),
        var=pd.DataFrame(index=pd.Index(markers, dtype=object)),
        layers=layers,
        obsm={"spatial": positions},
        obsp=graphs,
        uns={
            "spatial_neighbors": neighbours,
            "cellweave": {"spatial_unit": "um" if all(spacing) else "voxel", "run": json.dumps(result.run)},
        },
    )
