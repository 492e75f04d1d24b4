"""The tables of a study's SQLite file, whose version is `PRAGMA user_version`. Each has a row per:

meta     Setting of the whole study, as JSON
listed   Stack of the folder or sheet, with its group, path and any error
stacks   Segmented stack, with its shape, voxel size and a digest of its pixels
results  Stack and recipe, with a digest of the mask
arrays   Set of projections, curve or mask (one bit a voxel), as zlib-compressed .npy data
stains   Stack and recipe, with its intensities and its nucleus's shape as JSON
entries  Outline, verdict, rejection or note ever saved. The view `counted` has those that apply now

Each row ends in a `checksum`, so change a study only through `Study`.
"""

FORMAT = 2

SHAPE = (
    "volume_um3",
    "surface_um2",
    "sphericity",
    "elongation",
    "flatness",
    "gyration_radius_um",
    *(f"semi_axis_{axis}_um" for axis in ("major", "middle", "minor")),
    *(f"extent_{axis}_um" for axis in "zyx"),
)
CENTROID = ("z_um", "y_um", "x_um")

# A stored study is checked against this text, so even its spacing is part of the format.
SINCE_FORMAT_1 = f"""
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT, checksum INTEGER);
CREATE TABLE listed (
    stack TEXT PRIMARY KEY, "group" TEXT, path TEXT, position INTEGER, error TEXT, checksum INTEGER);
CREATE TABLE stacks (
    stack TEXT PRIMARY KEY, stamp TEXT, image TEXT, depth INTEGER, height INTEGER, width INTEGER,
    voxel_z_um REAL, voxel_y_um REAL, voxel_x_um REAL, peak_mb REAL, checksum INTEGER);
CREATE TABLE results (
    stack TEXT, recipe TEXT, threshold REAL, rule TEXT, voxels INTEGER, counts TEXT, emptied_by TEXT,
    doubts TEXT, confidence REAL, search_seconds REAL, steps_seconds REAL, mask TEXT,
    {", ".join(f"{name} REAL" for name in (*SHAPE, *CENTROID))},
    checksum INTEGER, PRIMARY KEY (stack, recipe));
CREATE TABLE arrays (stack TEXT, name TEXT, data BLOB, checksum INTEGER, PRIMARY KEY (stack, name));
CREATE VIEW segmented AS
    SELECT stack, "group", path, position, stamp, image, depth, height, width,
        voxel_z_um, voxel_y_um, voxel_x_um, peak_mb
    FROM listed JOIN stacks USING (stack) WHERE error IS NULL;
"""

# `standing` is the latest entry on each thing, unless it withdraws. `counted` is the part of `standing`
# that is about the present pixels and masks.
SINCE_FORMAT_2 = """
CREATE TABLE stains (stack TEXT, recipe TEXT, measured TEXT, checksum INTEGER, PRIMARY KEY (stack, recipe));
CREATE TABLE entries (
    number INTEGER PRIMARY KEY, change INTEGER, undone INTEGER, stack TEXT, image TEXT, kind TEXT, value TEXT,
    recipe TEXT, mask TEXT, rater TEXT, view TEXT, inside BLOB, source TEXT, first_name TEXT,
    checksum INTEGER);
CREATE INDEX entries_by_first_name ON entries (first_name);
CREATE INDEX entries_by_subject ON entries (stack, image, kind, recipe, mask, rater, view, undone);
CREATE VIEW standing AS
    SELECT * FROM entries e WHERE value != '' AND number = (
        SELECT max(number) FROM entries WHERE (stack, image, kind, recipe, mask, rater, view, undone)
            = (e.stack, e.image, e.kind, e.recipe, e.mask, e.rater, e.view, 0));
CREATE VIEW counted AS
    SELECT standing.* FROM standing JOIN segmented USING (stack, image)
    LEFT JOIN results USING (stack, recipe) WHERE standing.mask IN ('', results.mask);
"""
