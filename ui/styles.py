"""Result layers, styled by class."""

from collections import deque
from collections.abc import Sequence

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsFillSymbol,
    QgsMapLayer,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingLayerPostProcessorInterface,
    QgsRendererCategory,
    QgsVectorLayer,
)
from qgis.PyQt.QtGui import QColor

#: Bright colours that the ground seldom has.
COLOURS = ("#ffd400", "#00e5ff", "#ff3df0", "#ff6a00", "#7dff3a", "#ff2d55", "#8c7bff", "#ffffff")


def by_class(layer: QgsVectorLayer, classes: Sequence[str]) -> None:
    """Outlines with no fill, so that the objects stay in view."""
    categories = []
    for index, name in enumerate(classes):
        colour = COLOURS[index] if index < len(COLOURS) else QColor.fromHsv(index * 137 % 360, 200, 255).name()
        symbol = QgsFillSymbol.createSimple({"color": "0,0,0,0", "outline_color": colour, "outline_width": "0.5"})
        categories.append(QgsRendererCategory(name, symbol, name))
    layer.setRenderer(QgsCategorizedSymbolRenderer("class", categories))
    layer.triggerRepaint()


class ByClass(QgsProcessingLayerPostProcessorInterface):
    def __init__(self, classes: Sequence[str]) -> None:
        super().__init__()
        self._classes = classes

    def postProcessLayer(self, layer: QgsMapLayer, context: QgsProcessingContext, _: QgsProcessingFeedback) -> None:
        by_class(layer, self._classes)


#: QGIS calls a post-processor after the algorithm is gone, and keeps only its C++ half alive.
_post_processors: deque[ByClass] = deque(maxlen=1000)


def on_load(context: QgsProcessingContext, layer_id: str, classes: tuple[str, ...]) -> None:
    if context.willLoadLayerOnCompletion(layer_id):
        styler = ByClass(classes)
        _post_processors.append(styler)
        context.layerToLoadOnCompletionDetails(layer_id).setPostProcessor(styler)
