"""Pretrained networks whose features compare generated pictures with real ones."""

from collections.abc import Mapping, Sequence
from typing import Any

import timm
import torch
import transformers
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional

from . import pretrained

IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CLIP = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)


class Features(nn.Module):
    def __init__(self, model: nn.Module, side: int) -> None:
        super().__init__()
        self.model, self.side = model.eval(), side

    def forward(self, pictures: Tensor) -> Tensor:
        return self.model(_prepared(pictures, self.side, IMAGENET))


def inception(state: Mapping[str, Tensor]) -> Features:
    model = timm.create_model("inception_v3", num_classes=0)
    used = {name: value for name, value in state.items() if not name.startswith(("fc.", "AuxLogits."))}
    pretrained.fill(model, used, "Inception v3")
    return Features(model, 299)


def dinov2(state: Mapping[str, Tensor]) -> Features:
    model = timm.create_model("vit_small_patch14_dinov2", dynamic_img_size=True)
    pretrained.fill(model, state, "DINOv2 small")
    return Features(model, 224)


class Clip(nn.Module):
    """ViT-B/16."""

    def __init__(self, state: Mapping[str, Tensor], tokenizer: Tokenizer) -> None:
        super().__init__()
        self.model: Any = transformers.CLIPModel(transformers.CLIPConfig(vision_config={"patch_size": 16})).eval()
        pretrained.fill(
            self.model, {name: value for name, value in state.items() if "position_ids" not in name}, "CLIP"
        )
        self._tokenizer = tokenizer
        tokenizer.enable_truncation(77)
        tokenizer.enable_padding(pad_id=self.model.config.text_config.eos_token_id)

    def forward(self, pictures: Tensor, captions: Sequence[str]) -> Tensor:
        """The cosine between each picture and its caption."""
        ids = torch.tensor([one.ids for one in self._tokenizer.encode_batch(list(captions))], device=pictures.device)
        output = self.model(input_ids=ids, pixel_values=_prepared(pictures, 224, CLIP))
        return (output.image_embeds * output.text_embeds).sum(1)


def _prepared(pictures: Tensor, side: int, statistics: tuple[tuple[float, ...], ...]) -> Tensor:
    """From (N, 3, rows, columns) in -1 to 1."""
    means, deviations = pictures.new_tensor(statistics)[..., None, None]
    resized = functional.interpolate(pictures, side, mode="bicubic", antialias=True).clamp(-1, 1)
    return (resized / 2 + 0.5 - means) / deviations
