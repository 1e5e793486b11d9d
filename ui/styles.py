"""Result layers, styled as they load."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from qgis.core import (
    Qgis,
    QgsCategorizedSymbolRenderer,
    QgsContrastEnhancement,
    QgsFillSymbol,
    QgsMapLayer,
    QgsMarkerSymbol,
    QgsMultiBandColorRenderer,
    QgsPalettedRasterRenderer,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsRasterLayer,
    QgsRendererCategory,
    QgsVectorLayer,
)
from qgis.PyQt.QtGui import QColor

from ..jobs import FALSE_ALARM, HIT, MISS, class_colour

Style = Callable[[Any], None]


def by_class(layer: QgsVectorLayer, classes: Sequence[str], opacity: float = 0) -> None:
    _categorise(layer, "class", {name: class_colour(index) for index, name in enumerate(classes)}, opacity)


def by_outcome(layer: QgsVectorLayer, opacity: float) -> None:
    _categorise(layer, "outcome", {HIT: (0, 229, 255), FALSE_ALARM: (255, 106, 0), MISS: (255, 61, 240)}, opacity)


def by_split(layer: QgsVectorLayer) -> None:
    _categorise(layer, "split", {"train": (0, 114, 178), "val": (230, 159, 0), "test": (204, 121, 167)}, 0.15)


def _categorise(layer: QgsVectorLayer, field: str, colours: Mapping[str, tuple[int, ...]], opacity: float) -> None:
    """Outlines with little or no fill, so that the imagery stays in view."""
    kind = QgsMarkerSymbol if layer.geometryType() == Qgis.GeometryType.Point else QgsFillSymbol
    categories = []
    for name, parts in colours.items():
        colour = ",".join(map(str, parts))
        look = {"color": f"{colour},{round(255 * opacity)}", "outline_color": colour, "size": "2.6"}
        symbol = kind.createSimple(look | {"outline_width": "0.2" if opacity else "0.5"})
        categories.append(QgsRendererCategory(name, symbol, name))
    layer.setRenderer(QgsCategorizedSymbolRenderer(field, categories))


def class_raster(layer: QgsRasterLayer, classes: Sequence[str]) -> None:
    """The background is left clear."""
    entries = [QgsPalettedRasterRenderer.Class(n + 1, QColor(*class_colour(n)), name) for n, name in enumerate(classes)]
    layer.setRenderer(QgsPalettedRasterRenderer(layer.dataProvider(), 1, entries))


def true_colour(layer: QgsRasterLayer, roles: Sequence[str]) -> None:
    """Reflectance with one stretch for all three bands, so that colours are natural."""
    renderer = QgsMultiBandColorRenderer(
        layer.dataProvider(), *(roles.index(role) + 1 for role in ("red", "green", "blue"))
    )
    for apply in (
        renderer.setRedContrastEnhancement,
        renderer.setGreenContrastEnhancement,
        renderer.setBlueContrastEnhancement,
    ):
        stretch = QgsContrastEnhancement(Qgis.DataType.Float32)
        stretch.setContrastEnhancementAlgorithm(
            QgsContrastEnhancement.ContrastEnhancementAlgorithm.StretchToMinimumMaximum
        )
        stretch.setMinimumValue(0)
        stretch.setMaximumValue(0.25)
        apply(stretch)
    layer.setRenderer(renderer)


class _Styler(QgsProcessingLayerPostProcessorInterface):
    def __init__(self, style: Style) -> None:
        super().__init__()
        self._style = style

    def postProcessLayer(self, layer: QgsMapLayer, context: QgsProcessingContext, _: QgsProcessingFeedback) -> None:
        self._style(layer)
        layer.triggerRepaint()


#: QGIS calls a post-processor after the algorithm is gone, and keeps only its C++ half alive.
_stylers: deque[_Styler] = deque(maxlen=1000)


def on_load(context: QgsProcessingContext, layer_id: str, style: Style) -> None:
    if context.willLoadLayerOnCompletion(layer_id):
        _stylers.append(_Styler(style))
        context.layerToLoadOnCompletionDetails(layer_id).setPostProcessor(_stylers[-1])
