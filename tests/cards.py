"""Cards for tests that need no trained model."""

from orthoscout.models.card import WHOLE, Band, Card, Class


def card(classes=1, **changes):
    usual = {
        "task": "detect",
        "architecture": "scout",
        "classes": tuple(Class(f"class {number}", 1, 15, 55) for number in range(classes)),
        "bands": tuple(Band(role, 0, 255, 100, 50) for role in ("red", "green", "blue")),
        "eight_bit": True,
        "resolution": None,
        "shrink": 1,
        "levels": (WHOLE,),
        "threshold": 0.5,
    }
    return Card(**usual | changes)
