"""SAM 2.1 tiny, which gives the mask of whatever a box or a point marks."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from transformers import Sam2Config, Sam2Model

from . import pretrained as weights

SIDE_PX = 1024
MEANS, DEVIATIONS = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
#: The checkpoint also serves video.
VIDEO_KEYS = (
    "memory_",
    "no_memory_positional",
    "no_object_pointer",
    "object_pointer",
    "occlusion_",
    "temporal_",
    "mask_downsample",
)
#: A mask that takes more of the window than this is the ground that a point lies on, and no object.
MAX_POINT_SHARE = 0.1


class Sam(nn.Module):
    gains_from_cpu_bf16 = True

    def __init__(self, pretrained: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.model: Any = Sam2Model(Sam2Config())
        state = {name: value for name, value in pretrained.items() if not name.startswith(VIDEO_KEYS)}
        weights.fill(self.model, state, "SAM 2.1 tiny")
        self.eval()

    @property
    def device(self) -> torch.device:
        return self.model.device

    def encode(self, image: Tensor) -> list[Tensor]:
        """`image` is (3, 1024, 1024), from 0 to 1."""
        means, deviations = image.new_tensor((MEANS, DEVIATIONS))[..., None, None]
        return self.model.get_image_embeddings(((image - means) / deviations)[None])

    def masks(self, encoded: list[Tensor], prompts: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (N, 256, 256) and SAM's own guess of each mask's IoU, for boxes (N, 4) or points (N, 2)."""
        if prompts.shape[1] == 4:
            output = self.model(image_embeddings=encoded, input_boxes=prompts[None], multimask_output=False)
        else:
            marks = torch.ones(1, len(prompts), 1, dtype=torch.int, device=prompts.device)
            output = self.model(image_embeddings=encoded, input_points=prompts[None, :, None], input_labels=marks)
        logits, scores = output.pred_masks[0].float(), output.iou_scores[0].float()
        too_large = (logits > 0).float().mean((2, 3)) > MAX_POINT_SHARE
        chosen = torch.arange(len(logits), device=logits.device), (scores - too_large.float()).argmax(1)
        return logits[chosen], scores[chosen]
