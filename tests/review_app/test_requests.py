import json

import numpy as np
import pytest

import cellweave
from cellweave.io.tile_cache import TileCache


def arrays(response):
    body = response.raise_for_status().content
    end, found = 4 + int.from_bytes(body[:4], "little"), {}
    for name, dtype, shape in json.loads(body[4:end])["arrays"]:
        end += -end % 4
        found[name] = np.frombuffer(body, dtype, np.prod(shape), end).reshape(shape)
        end += found[name].nbytes
    return found


def test_only_its_own_page_with_the_token_is_served(connect, result):
    api = connect(result)
    url = api.base_url
    assert url.host == "127.0.0.1" and api.get("about").is_success
    for path in ("/", "/api/about", "/wrong/api/about", "/static/result/main.js", "/é/"):
        assert api.get(url.copy_with(path=path)).status_code == 403
    for header in ({"Host": "example.org"}, {"Origin": "http://example.org"}, {"Origin": "null"}):
        assert api.post("change", json={"revision": 0, "op": "undo"}, headers=header).status_code == 403
    top = url.path.removesuffix("api/")
    for path in ("static/%2e%2e/server.py", "static/..%2fserver.py", "run.json", "docs", "openapi.json"):
        assert api.get(url.copy_with(raw_path=(top + path).encode())).status_code == 404
    assert "default-src 'self'" in api.get(url.copy_with(path=top)).headers["Content-Security-Policy"]
    with pytest.raises(cellweave.InputError, match="`port`"):
        connect(result, port=url.port)


def test_a_bad_request_gets_the_reason_and_changes_nothing(connect, result):
    api, as_json = connect(result), {"Content-Type": "application/json"}
    for response, status, reason in [
        (api.change("delete", 99), 400, "no label 99"),
        (api.change("delete"), 400, "give 1"),
        (api.change("merge", 2, 2), 400, "itself"),
        (api.change("split", 3), 400, "two points"),
        (api.change("split", 3, points=[[7, 10, 50], [7, 10, 50]]), 400, "the same"),
        (api.change("split", 3, points=[[7, 10, 50], [99, 10, 5]]), 400, "inside label 3"),
        (api.change("judge", right=True), 400, "position"),
        (api.change("delete", 2, t=1), 400, "time point"),
        (api.change("paint", 2), 422, "op"),
        (api.change("delete", 2, lables=[]), 422, "lables"),
        (api.post("change", content='{"revision": NaN}', headers=as_json), 422, "revision"),
        (api.post("change", content="{", headers=as_json), 422, "JSON"),
        (api.post("change", content=bytes(2**18 + 1)), 413, "262,144"),
        (api.post("change", content=iter([b"{}"])), 411, "Content-Length"),
        (api.get("slice", params={"start": [0, 0, 0], "size": [14, 60, 80]}), 400, "one voxel thick"),
        (api.get("slice", params={"start": [14, 0, 0], "size": [1, 9, 9]}), 400, "within"),
        (api.get("slice", params={"start": [0] * 3, "size": [1] * 3, "channel": 2}), 400, "channel 2"),
        (api.get("cells", params={"of": "table", "sort": "colour"}), 400, "no column"),
    ]:
        assert response.status_code == status and reason in response.json()["error"]
    assert not (result / "edits.jsonl").exists()


def test_slices_lists_and_meshes_show_the_corrected_cells(connect, result, tissue):
    api = connect(result)
    api.change("split", 3, points=[[7, 10, 50], [7, 10, 70]])
    cells = cellweave.read_result(result).cells
    window = {"start": [1, 11, 41], "size": [12, 1, 39], "step": [1, 1, 2], "channel": 1}
    found, region = arrays(api.get("slice", params=window)), np.s_[1:13, 11:12, 41::2]
    assert (found["labels"] == cells[region]).all() and 13 in found["labels"]
    assert (found["nuclei"] == tissue.in_nucleus[region]).all()
    assert (found["1"] == cellweave.open_image(tissue.image).read(1)[region]).all()
    assert [row["label"] for row in api.get("cells").json()["rows"]][:4] == [4, 5, 6, 7]
    largest = api.get("cells", params={"of": "table", "sort": "voxels", "descending": True}).json()["rows"][0]
    assert largest["voxels"] == np.bincount(cells.ravel()).max()
    listed = api.get("cells", params={"of": "table"}).json()["rows"]
    assert listed[-1]["label"] == 13 and listed[-1]["nearest_um"] > 0
    around = arrays(api.get("meshes", params={"label": 13}))
    assert around["sizes"][0, 0] == 13 and {3, 8} <= set(around["sizes"][:, 0])
    centre = np.argwhere(cells == 13).mean(axis=0) * (1, 0.5, 0.5)
    assert np.allclose(around["vertices"][: around["sizes"][0, 1]].mean(axis=0), centre[::-1], atol=1)


def test_an_edited_cell_gets_a_type_to_be_coloured_by(connect, tissue, tmp_path):
    cellweave.measure(tissue.cells, tissue.image, cell_types=2, out=tmp_path / "typed")
    api = connect(tmp_path / "typed")
    api.change("split", 3, points=[[7, 10, 50], [7, 10, 70]])
    types = dict(api.get("types").json())
    assert 13 in types and set(types.values()) == {1, 2}
    assert len(api.get("about").json()["type_colours"]) == 3


def test_tiles_give_what_the_image_holds_within_their_budget():
    volume, rng = np.arange(9 * 1100 * 1030, dtype=np.uint32).reshape(9, 1100, 1030), np.random.default_rng(0)
    tiles, stack = TileCache(2**25), cellweave.open_image(volume)
    for _ in range(12):
        region = tuple(slice(rng.integers(side), None, rng.integers(1, 6)) for side in volume.shape)
        assert (tiles.read(stack, 0, region) == volume[region]).all()


def test_a_studys_outlines_and_verdicts_are_checked_and_not_overwritten(connect, study):
    api, digests = connect(study.folder), study.digests().set_index(["stack", "recipe"]).loc["gel/a"]
    shown, mask = {"stack": "gel/a", "image": digests["image"].iloc[0]}, digests["mask"]
    drawn = shown | {"view": "xz", "rater": "Ann", "points": [[2, 1], [8, 1], [8, 5], [2, 5]], "was": None}
    stamp = api.post("outline", json=drawn).json()["outlines"][0]["stamp"]
    assert [outline.inside.sum() for outline in study.outlines()] == [24]
    judged = shown | {"shown": {"A12": [mask["A12"], ""]}, "verdict": "rejected"}
    api.post("verdict", json=judged).raise_for_status()
    noted = shown | {"text": "faint", "was": "", "spell": "one"}
    api.post("note", json=noted).raise_for_status()
    usable = shown | {"shown": {"auto": [mask["auto"], "rejected"]}, "verdict": "usable"}
    for path, body, status in [
        ("outline", drawn | {"rater": " ann"}, 409),
        ("outline", drawn | {"was": stamp, "image": "other"}, 409),
        ("outline", drawn | {"was": stamp, "points": [[1, 1], [2, 2]]}, 400),
        ("outline", drawn | {"points": [[1, 1]] * 2001}, 422),
        ("outline", drawn | {"rater": " "}, 422),
        ("verdict", judged | {"verdict": "usable"}, 409),
        ("verdict", usable | {"image": "other"}, 409),
        ("verdict", usable | {"shown": {"auto": ["other", "rejected"]}}, 409),
        ("verdict", usable | {"shown": {"A13": ["", ""]}}, 400),
        ("verdict", usable | {"verdict": "fine"}, 400),
        ("note", noted | {"spell": "two"}, 409),
        ("note", noted | {"text": "x" * 10_001}, 422),
        ("step", {"op": "undo", "change": 2}, 409),
        ("recipes", {"recipes": ["auto", "AUTO"]}, 400),
    ]:
        assert api.post(path, json=body).status_code == status
    api.post("verdict", json=usable).raise_for_status()
    assert study.verdicts().query("verdict != ''")[["recipe", "verdict", "note"]].to_numpy().tolist() == [
        ["auto", "usable", "faint"]
    ]
    api.post("outline", json=drawn | {"was": stamp, "points": []}).raise_for_status()
    assert not list(study.outlines())


def test_gallery_meshes_are_in_micrometres_at_every_level(connect, study):
    api, row = connect(study.folder), study.results().query("recipe == 'auto'").iloc[0]
    coarse, fine = (
        arrays(api.get("meshes", params={"recipe": "auto", "number": 0, "side": s})) for s in (1.5, 0)
    )
    assert len(coarse["faces"]) < len(fine["faces"]) / 4
    for mesh in (coarse, fine):
        assert np.allclose(np.ptp(mesh["vertices"], axis=0), [row[f"extent_{a}_um"] for a in "xyz"], atol=2.5)
