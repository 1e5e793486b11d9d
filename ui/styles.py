"""How labels and results are drawn."""

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from qgis.core import (
    Qgis,
    QgsCategorizedSymbolRenderer,
    QgsContrastEnhancement,
    QgsExpression,
    QgsFillSymbol,
    QgsMapLayer,
    QgsMarkerSymbol,
    QgsMultiBandColorRenderer,
    QgsPalettedRasterRenderer,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsProperty,
    QgsRasterLayer,
    QgsRendererCategory,
    QgsRuleBasedRenderer,
    QgsSingleSymbolRenderer,
    QgsSymbol,
    QgsSymbolLayer,
    QgsVectorLayer,
)
from qgis.PyQt.QtGui import QColor

from ..bridge import review
from ..jobs import FALSE_ALARM, HIT, MISS, REJECTED, REVIEW_FIELD, class_colour

Style = Callable[[Any], None]
CONFIDENCE = "orthoscout_confidence"


def by_class(layer: QgsVectorLayer, classes: Sequence[str], opacity: float = 0) -> None:
    _categorise(layer, "class", {name: class_colour(index) for index, name in enumerate(classes)}, opacity)


def by_outcome(layer: QgsVectorLayer, opacity: float) -> None:
    _categorise(layer, "outcome", {HIT: (0, 229, 255), FALSE_ALARM: (255, 106, 0), MISS: (255, 61, 240)}, opacity)


def by_split(layer: QgsVectorLayer) -> None:
    _categorise(layer, "split", {"train": (0, 114, 178), "val": (230, 159, 0), "test": (204, 121, 167)}, 0.15)


def labels(layer: QgsVectorLayer, field: str, classes: Sequence[str]) -> None:
    """Filled, unlike results. The last category takes any other name."""
    colours = {name: class_colour(index) for index, name in enumerate(classes)}
    _categorise(layer, field, colours | {"": (255, 255, 255)}, 0.2)


def areas(layer: QgsVectorLayer) -> None:
    look = {"style": "no", "outline_color": "white", "outline_width": "0.5", "outline_style": "dash"}
    layer.setRenderer(QgsSingleSymbolRenderer(QgsFillSymbol.createSimple(look)))


def outlines(layer: QgsVectorLayer) -> None:
    layer.setRenderer(QgsSingleSymbolRenderer(_symbol(layer, class_colour(1), 0.2)))


def candidates(layer: QgsVectorLayer, classes: Sequence[str]) -> None:
    """Only those above the layer's `CONFIDENCE` variable are drawn. What a reviewer found right is filled."""
    root = QgsRuleBasedRenderer.Rule(None)
    for index, name in enumerate(classes):
        symbol, colour = _symbol(layer, class_colour(index), 0), ",".join(map(str, class_colour(index)))
        fill = QgsProperty.fromExpression(f"color_rgba({colour}, if({review.RIGHT}, 90, 0))")
        symbol.symbolLayer(0).setDataDefinedProperty(QgsSymbolLayer.Property.FillColor, fill)
        condition = f'"class" = {QgsExpression.quotedString(name)} AND ({review.shown(f"@{CONFIDENCE}")})'
        root.appendChild(QgsRuleBasedRenderer.Rule(symbol, filterExp=condition, label=name))
    wrong, condition = _symbol(layer, (90, 90, 90), 0.35), f"{REVIEW_FIELD} = '{REJECTED}'"
    root.appendChild(QgsRuleBasedRenderer.Rule(wrong, filterExp=condition, label=REJECTED))
    layer.setRenderer(QgsRuleBasedRenderer(root))


def _categorise(layer: QgsVectorLayer, field: str, colours: Mapping[str, tuple[int, ...]], opacity: float) -> None:
    categories = [
        QgsRendererCategory(name, _symbol(layer, parts, opacity), name or "other") for name, parts in colours.items()
    ]
    layer.setRenderer(QgsCategorizedSymbolRenderer(field, categories))


def _symbol(layer: QgsVectorLayer, parts: Sequence[int], opacity: float) -> QgsSymbol:
    """An outline with little or no fill, so that the imagery stays in view."""
    kind = QgsMarkerSymbol if layer.geometryType() == Qgis.GeometryType.Point else QgsFillSymbol
    colour = ",".join(map(str, parts))
    look = {"color": f"{colour},{round(255 * opacity)}", "outline_color": colour, "size": "2.6"}
    return kind.createSimple(look | {"outline_width": "0.25" if opacity else "0.5"})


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
