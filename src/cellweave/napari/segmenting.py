"""The widget that segments image layers in the background."""

import threading
from pathlib import Path
from typing import Any

import dask.array
import napari
import numpy as np
from magicgui import widgets
from napari.layers import Image, Layer
from qtpy.QtCore import QObject, Qt, Signal
from qtpy.QtWidgets import QApplication
from superqt.utils import create_worker

import cellweave
from cellweave.napari.layers import label_layers

_ROLES = ("nucleus", "membrane", "cytoplasm")
_PLACE = ("scale", "translate", "rotate", "shear", "affine", "units")


class _Cancelled(Exception):
    pass


class _Relay(QObject):
    """Carries progress from the working threads to the window's."""

    advanced = Signal(str, float)


class SegmentWidget(widgets.Container):
    """Choose a layer for each role and run `cellweave.segment`."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        self._viewer, self._stop, self._relay = napari_viewer, threading.Event(), _Relay()
        self.roles = {
            role: widgets.ComboBox(label=role.title(), choices=self._images, nullable=True) for role in _ROLES
        }
        self.voxel_size = widgets.LineEdit(label="Voxel z,y,x (µm)", tooltip="Such as 1,0.5,0.5")
        self.diameter = widgets.FloatSpinBox(label="Diameter (µm)", max=10_000, tooltip="Typical width")
        self.diameter.native.setSpecialValueText("automatic")
        installed = [row["name"] for row in cellweave.list_models() if row["version"]]
        self.model = widgets.ComboBox(
            label="Model", choices=installed, tooltip="Or type a path, or NAME:WEIGHTS"
        )
        self.model.native.setEditable(True)
        self.out = widgets.FileEdit(label="Save to", mode="d", nullable=True, tooltip="A new folder, if any")
        self.run, self.cancel = (
            widgets.PushButton(text="Segment"),
            widgets.PushButton(text="Cancel", enabled=False),
        )
        self.progress, self.status = (
            widgets.ProgressBar(value=0, max=100, label=" "),
            widgets.Label(label=" "),
        )
        self.status.native.setWordWrap(True)
        self.status.native.setTextFormat(Qt.TextFormat.PlainText)
        settings = [self.voxel_size, self.diameter, self.model, self.out]
        super().__init__(
            widgets=[*self.roles.values(), *settings, self.run, self.cancel, self.progress, self.status]
        )
        self.native.layout().addStretch()
        self._set_busy(False)
        for box in self.roles.values():
            box.changed.connect(self._take_scale)
        self.run.clicked.connect(self._start)
        self.cancel.clicked.connect(lambda: self._stop.set())
        QApplication.instance().aboutToQuit.connect(lambda: self._stop.set())
        self._relay.advanced.connect(self._show_progress)

    def _images(self, _: object) -> list[Image]:
        return [layer for layer in self._viewer.layers if isinstance(layer, Image) and not layer.rgb]

    def _take_scale(self, layer: Image | None) -> None:
        """Fill in the voxel size, if the layer states one. A scale without a unit may be a mere ratio."""
        if layer is not None and all(unit.is_compatible_with("um") for unit in layer.units[-3:]):
            sizes = [
                abs(size * unit).m_as("um")
                for size, unit in zip(layer.scale[-3:], layer.units[-3:], strict=True)
            ]
            self.voxel_size.value = ",".join(f"{size:.6g}" for size in [sizes[-1], *sizes][-3:])

    def _start(self) -> None:
        chosen = {role: box.value for role, box in self.roles.items() if box.value is not None}
        volumes = [layer.data[0] if layer.multiscale else layer.data for layer in chosen.values()]
        if len({volume.shape for volume in volumes}) != 1 or volumes[0].ndim > 4:
            self.status.value = "Choose one layer or more, of one shape: YX, ZYX or TZYX."
            return
        if not self.voxel_size.value.strip():
            self.status.value = "Give the voxel size in µm, such as 1,0.5,0.5."
            return
        channels = [dask.array.from_array(v, name=False) if isinstance(v, np.ndarray) else v for v in volumes]
        first = next(iter(chosen.values()))
        place = {key: getattr(first, key) for key in _PLACE}
        reading = {
            "axes": "C" + "TZYX"[-first.ndim :],
            "voxel_size": self.voxel_size.value,
            "channel_names": [layer.name for layer in chosen.values()],
        }
        options = {
            **{role: number for number, role in enumerate(chosen)},
            "diameter": self.diameter.value or None,
            "model": self.model.native.currentText().strip(),
            "out": self.out.value if self.out.value != Path() else None,
        }

        def work() -> cellweave.Result:
            with cellweave.watch_progress(self._advance):
                return cellweave.segment(
                    cellweave.open_image(dask.array.stack(channels), **reading), **options
                )

        self._stop.clear()
        self._set_busy(True)
        handlers = {"returned": lambda result: self._add(result, place), "errored": self._fail}
        create_worker(work, _connect={**handlers, "finished": lambda: self._set_busy(False)})

    def _advance(self, title: str, done: float) -> None:
        if self._stop.is_set():
            raise _Cancelled
        self._relay.advanced.emit(title, done)

    def _show_progress(self, title: str, done: float) -> None:
        self.status.value, self.progress.value = title, round(100 * done)

    def _set_busy(self, busy: bool) -> None:
        self.run.enabled, self.cancel.enabled = not busy, busy
        self.progress.visible, self.progress.value = busy, 0

    def _add(self, result: cellweave.Result, place: dict[str, Any]) -> None:
        for labels, look, kind in label_layers(result, place):
            flat = len(place["scale"]) == 2
            self._viewer.add_layer(Layer.create(labels[0] if flat else labels, look, kind))
        self.status.value = f"Found {result.summary()}."

    def _fail(self, error: Exception) -> None:
        self.status.value = "Cancelled." if isinstance(error, _Cancelled) else str(error)
        if not isinstance(error, _Cancelled | cellweave.InputError):
            raise error
