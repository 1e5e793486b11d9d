"""A layer of results under review. Each decision goes straight into its file."""

from bisect import bisect_left, insort
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from typing import TypeGuard

from qgis.core import NULL, QgsFeature, QgsFeatureRequest, QgsGeometry, QgsMapLayer, QgsVectorLayer

from ..jobs import ACCEPTED, ADDED, REJECTED, REVIEW_FIELD, OutputError, doubtful_score

FIELDS = ("class", "score", "source", REVIEW_FIELD)
DECIDED = f'"{REVIEW_FIELD}" IS NOT NULL'
RIGHT = f""""{REVIEW_FIELD}" IN ('{ACCEPTED}', '{ADDED}')"""


def shown(confidence: object) -> str:
    """The expression for what counts as found. `confidence` is a number or an expression."""
    return f'{RIGHT} OR ("{REVIEW_FIELD}" IS NULL AND "score" >= {confidence})'


def is_reviewable(layer: QgsMapLayer | None) -> TypeGuard[QgsVectorLayer]:
    return isinstance(layer, QgsVectorLayer) and layer.isValid() and set(FIELDS) <= set(layer.fields().names())


def first(layer: QgsVectorLayer, condition: str = "") -> QgsFeature | None:
    request = QgsFeatureRequest().setFilterExpression(condition) if condition else QgsFeatureRequest()
    return next(iter(layer.getFeatures(request.setLimit(1))), None)


@dataclass
class Ledger:
    """What is needed to count and to order results at once, however many there are."""

    #: The score and id of each result that awaits a decision, in order.
    waiting: list[tuple[float, int]] = field(default_factory=list)
    decisions: dict[int, str] = field(default_factory=dict)
    classes: set[str] = field(default_factory=set)
    #: Each decided feature as it was, or only its id if it was added.
    _history: list[QgsFeature | int] = field(default_factory=list)

    @classmethod
    def of(cls, features: Iterable[QgsFeature]) -> "Ledger":
        ledger = cls()
        for feature in features:
            ledger.classes.add(feature["class"] or "")
            if feature[REVIEW_FIELD]:
                ledger.decisions[feature.id()] = feature[REVIEW_FIELD]
            elif feature["score"] != NULL:
                ledger.waiting.append((feature["score"], feature.id()))
        ledger.waiting.sort(key=lambda entry: entry[0])
        # By score first, since one sort of pairs would hold every other thread up.
        ledger.waiting.sort()
        ledger.classes.discard("")
        return ledger

    def count(self, confidence: float) -> int:
        right = sum(word in {ACCEPTED, ADDED} for word in self.decisions.values())
        return right + len(self.waiting) - bisect_left(self.waiting, (confidence,))

    def least_certain(self, threshold: float, skipped: Container[int]) -> int | None:
        """The waiting result whose score is as likely right as wrong, by the decisions since this was read."""
        words = [self.decisions[one.id()] for one in self._history if not isinstance(one, int)]
        threshold = doubtful_score(threshold, words)
        middle = bisect_left(self.waiting, (threshold,))
        nearest = [
            next((self.waiting[index] for index in side if self.waiting[index][1] not in skipped), None)
            for side in (range(middle, len(self.waiting)), range(middle - 1, -1, -1))
        ]
        found = min(filter(None, nearest), key=lambda entry: abs(entry[0] - threshold), default=None)
        return found[1] if found else None

    def decide(self, layer: QgsVectorLayer, number: int, right: bool, name: str | None = None) -> None:
        feature, word = layer.getFeature(number), ACCEPTED if right else REJECTED
        _change(layer, number, word, name or feature["class"])
        del self.waiting[bisect_left(self.waiting, (feature["score"], number))]
        self.decisions[number] = word
        self._history.append(feature)

    def add(self, layer: QgsVectorLayer, shape: QgsGeometry, name: str, source: str) -> None:
        feature = QgsFeature(layer.fields())
        feature.setGeometry(shape)
        feature["class"], feature["source"], feature[REVIEW_FIELD] = name, source, ADDED
        written, added = layer.dataProvider().addFeatures([feature])
        _check(layer, written)
        self.decisions[added[0].id()] = ADDED
        self._history.append(added[0].id())

    def undo(self, layer: QgsVectorLayer) -> int | None:
        """Take the last decision back, and give the result that waits again."""
        if not self._history:
            return None
        last = self._history[-1]
        if isinstance(last, int):
            _check(layer, layer.dataProvider().deleteFeatures([last]))
            del self.decisions[last], self._history[-1]
            return None
        _change(layer, last.id(), NULL, last["class"])
        insort(self.waiting, (last["score"], last.id()))
        del self.decisions[last.id()], self._history[-1]
        return last.id()


def _change(layer: QgsVectorLayer, number: int, word: object, name: str) -> None:
    values = {layer.fields().indexOf(REVIEW_FIELD): word, layer.fields().indexOf("class"): name}
    _check(layer, layer.dataProvider().changeAttributeValues({number: values}))


def _check(layer: QgsVectorLayer, written: bool) -> None:
    if not written:
        raise OutputError(f"The decision can't be saved in {layer.name()}. Check that its file can be written.")
    layer.triggerRepaint()
