"""The live plot of a training run."""

from qgis.PyQt.QtCore import QPointF, QRectF, Qt
from qgis.PyQt.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from qgis.PyQt.QtWidgets import QWidget

from ...jobs import Metrics

#: Both show on light and dark themes, and to colour-blind eyes.
LOSS, SCORE = QColor("#d9730d"), QColor("#2f95dc")


class Plot(QWidget):
    """The loss runs from 0 to its highest, and the score from 0 to 1."""

    def __init__(self) -> None:
        super().__init__()
        self.history: list[Metrics] = []
        self.setMinimumHeight(6 * self.fontMetrics().height())

    def paintEvent(self, _: QPaintEvent) -> None:
        losses = [(one.step, sum(one.losses.values())) for one in self.history if one.losses]
        scores = [(one.step, value) for one in self.history for value in one.scores.values()]
        line = self.fontMetrics().height()
        frame = QRectF(self.rect()).adjusted(3, line + 4, -4, -3)
        painter = QPainter(self)
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.fillRect(frame, self.palette().base())
        last = max([1, *(one.step for one in self.history)])
        curves = (
            (losses, max([1e-9, *(loss for _, loss in losses)]), LOSS, self.tr("Loss"), Qt.AlignmentFlag.AlignLeft),
            (scores, 1, SCORE, self.tr("Validation AP50"), Qt.AlignmentFlag.AlignRight),
        )
        for values, top, colour, name, side in curves:
            painter.setPen(QPen(colour, 2))
            caption = f"{name} {values[-1][1]:.2f}" if values else name
            painter.drawText(QRectF(frame.left(), 0, frame.width(), line), side, caption)
            points = [
                QPointF(frame.left() + frame.width() * step / last, frame.bottom() - frame.height() * value / top)
                for step, value in values
            ]
            painter.drawPolyline(QPolygonF(points))
            painter.setBrush(colour)
            for point in points if values is scores else points[-1:]:
                painter.drawEllipse(point, 2, 2)
        painter.end()
