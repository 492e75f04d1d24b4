"""Remake the manual's picture of the napari plugin. `make pictures` runs this in napari's environment.

xvfb-run -a python docs/scripts/napari_picture.py DEMO_RESULT
"""

import sys
from pathlib import Path

import napari
from PIL import Image
from qtpy.QtTest import QTest

viewer = napari.Viewer()
viewer.window.resize(1300, 800)
viewer.open(sys.argv[1], plugin="cellweave")
viewer.layers["nuclei"].visible = False
viewer.layers.selection.active = viewer.layers["cells"]
_, segmenting = viewer.window.add_plugin_dock_widget("cellweave", "Segment")
for role in ("nucleus", "membrane"):
    segmenting.roles[role].value = viewer.layers[role]
_, colouring = viewer.window.add_plugin_dock_widget("cellweave", "Colour by")
colouring.layer.value, colouring.column.value = viewer.layers["cells"], "volume_um3"
QTest.qWait(2000)
viewer.reset_view()
QTest.qWait(2000)
pixels = viewer.screenshot(canvas_only=False, flash=False)
Image.fromarray(pixels[..., :3]).save(Path(__file__).parents[1] / "images" / "napari.png", optimize=True)
viewer.close()
