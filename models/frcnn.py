"""torchvision's Faster R-CNN on the single stride-16 map of a ViT."""

from collections.abc import Mapping
from functools import partial
from typing import Any, Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.rpn import RegionProposalNetwork
from torchvision.ops import MultiScaleRoIAlign

from .card import Card
from .network import BoxBatch, Losses, Network
from .vit import Encoder

ANCHORS_PX, ANCHOR_RATIOS = (16, 32, 64, 128, 256), (0.5, 1.0, 2.0)
#: A crop has a tenth of a window's ground, so it needs fewer than the usual 512.
REGIONS_A_CROP = 48
#: The published 100 would silently lose objects on crowded ground.
MAX_OBJECTS_A_WINDOW = 500
#: In prediction, proposals below this aren't looked at again. On most ground that is nearly all of them.
HOPELESS = 0.02
LOSS_NAMES = {
    "loss_objectness": "objectness",
    "loss_rpn_box_reg": "proposal box",
    "loss_classifier": "class",
    "loss_box_reg": "box",
}


class VitRcnn(Network):
    #: torchvision's class 0 is the background.
    leading_outputs = 1
    learns_from = BoxBatch
    learning_rate, backbone_rate = 5e-4, 0.15
    gains_from_cpu_bf16 = True

    def __init__(self, card: Card, pretrained: Mapping[str, Tensor] | None) -> None:
        super().__init__(card, pretrained)
        self.backbone = encoder = Encoder(card, pretrained)
        stand_in: Any = nn.Identity()
        stand_in.out_channels = encoder.width
        whole = FasterRCNN(
            stand_in,
            1 + self.outputs,
            rpn_anchor_generator=AnchorGenerator((ANCHORS_PX,), (ANCHOR_RATIOS,)),
            box_roi_pool=MultiScaleRoIAlign(["0"], 7, 2),
            box_batch_size_per_image=REGIONS_A_CROP,
            box_detections_per_img=MAX_OBJECTS_A_WINDOW,
            box_score_thresh=0.01,
        )
        # Its two stages are run here, since its own `forward` would resize, and knows no unlabelled ground.
        self.proposer, self.judge = whole.rpn, whole.roi_heads
        self.proposer.assign_targets_to_anchors = partial(_assign_known, self.proposer)
        for head in (self.proposer.head, self.judge.box_predictor):
            head.register_forward_hook(_in_float32)

    @property
    def output(self) -> nn.Module:  # type: ignore[override]
        return self.judge.box_predictor

    def train(self, mode: bool = True) -> Self:
        self.proposer.score_thresh = 0 if mode else HOPELESS
        return super().train(mode)

    def _proposals(self, image: Tensor, targets: Any = None) -> tuple[Any, list[Tensor], Any, dict[str, Tensor]]:
        features, sizes = {"0": self.backbone(image)}, [tuple(image.shape[2:])] * len(image)
        proposals, losses = self.proposer(ImageList(image, sizes), features, targets)
        return features, proposals, sizes, losses

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        found, _ = self.judge(*self._proposals(image)[:3])
        scores = [F.one_hot(one["labels"], 1 + self.outputs)[:, 1:] * one["scores"][:, None] for one in found]
        return pad_sequence([one["boxes"] for one in found], batch_first=True), pad_sequence(scores, batch_first=True)

    def losses(self, batch: BoxBatch) -> Losses:
        targets = [
            {"boxes": boxes[classes >= 0], "labels": 1 + classes[classes >= 0], "known": known}
            for boxes, classes, known in zip(batch.boxes, batch.classes, batch.known, strict=True)
        ]
        features, proposals, sizes, losses = self._proposals(batch.images, targets)
        # The first always stays, because torchvision can't take a crop with none.
        proposals = [
            torch.cat([boxes[:1], boxes[1:][_on(known, boxes[1:])]])
            for boxes, known in zip(proposals, batch.known, strict=True)
        ]
        losses |= self.judge(features, proposals, sizes, targets)[1]
        return Losses({label: losses[name] for name, label in LOSS_NAMES.items()})


def _on(known: Tensor, boxes: Tensor) -> Tensor:
    """Which boxes have their centre on labelled ground."""
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).long().clamp(0, len(known) - 1).T
    return known[y, x]


def _assign_known(proposer: Any, anchors: list[Tensor], targets: list[dict[str, Tensor]]) -> tuple[Any, Any]:
    labels, matched = RegionProposalNetwork.assign_targets_to_anchors(proposer, anchors, targets)
    for own, boxes, target in zip(labels, anchors, targets, strict=True):
        own[(own == 0) & ~_on(target["known"], boxes)] = -1
    if all((own < 0).all() for own in labels):
        # The mean over no anchors would be NaN.
        labels[0][0] = 0
    return labels, matched


def _in_float32(_module: nn.Module, _inputs: Any, outputs: Any) -> Any:
    """torchvision decodes at the precision of these outputs, and bf16 would move a box by pixels."""
    return tuple(part.float() if isinstance(part, Tensor) else [one.float() for one in part] for part in outputs)
