"""The widget that colours labels by a column of their table."""

import napari
import numpy as np
import pandas as pd
from magicgui import widgets
from napari.layers import Labels
from napari.utils.colormaps import DirectLabelColormap, ensure_colormap, label_colormap

_UNKNOWN = (0.5, 0.5, 0.5, 1)


class ColourWidget(widgets.Container):
    """Colour each object from dark purple (low) to yellow (high), or by its label."""

    def __init__(self, napari_viewer: napari.Viewer) -> None:
        self._viewer = napari_viewer
        self.layer = widgets.ComboBox(label="Layer", choices=self._layers)
        self.column = widgets.ComboBox(label="Column", choices=self._columns)
        self.legend = widgets.Label(label=" ")
        self.legend.native.setWordWrap(True)
        super().__init__(widgets=[self.layer, self.column, self.legend])
        self.layer.changed.connect(lambda: self.column.reset_choices())
        self.layer.changed.connect(self._colour)
        self.column.changed.connect(self._colour)

    def _layers(self, _: object) -> list[Labels]:
        return [
            layer for layer in self._viewer.layers if isinstance(layer, Labels) and "label" in layer.features
        ]

    def _columns(self, _: object) -> list[str]:
        if self.layer.value is None:
            return []
        numbers = self.layer.value.features.select_dtypes(["number", "bool"]).dropna(axis=1, how="all")
        return ["label", *numbers.columns.drop(["label", "index"], errors="ignore")]

    def _colour(self) -> None:
        layer, column = self.layer.value, self.column.value
        if layer is None or column is None:
            return
        if column == "label":
            layer.colormap, self.legend.value = label_colormap(49), ""
            return
        values = (
            layer.features.set_index("label")[column]
            .astype(float)
            .replace([np.inf, -np.inf], np.nan)
            .dropna()
        )
        low, high = (0, 1) if column == "confidence" else (values.min(), values.max())
        layer.colormap = _colours((values - low) / (high - low or 1))
        self.legend.value = f"Purple is {low:.4g}, yellow {high:.4g}, and grey has no value."


def _colours(shares: pd.Series) -> DirectLabelColormap:
    colours = dict(zip(shares.index.tolist(), ensure_colormap("viridis").map(shares.to_numpy()), strict=True))
    return DirectLabelColormap(color_dict={**colours, 0: "transparent", None: _UNKNOWN})
