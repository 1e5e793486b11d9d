"""Prithvi, or any of timm's plain ViTs, as a backbone that gives one map at stride 16."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import timm
import torch
import torch.nn.functional as F
from timm.layers.patch_embed import PatchEmbed, resample_patch_embed
from timm.models import VisionTransformer
from torch import Tensor, nn

from ..jobs import ModelError
from . import catalogue
from . import pretrained as weights
from .backbone import RGB, for_bands
from .card import Band, Card

PATCH_PX, PRITHVI_CELLS = 16, 14
PRITHVI_BANDS = ("blue", "green", "red", "nir", "swir1", "swir2")
#: The mean and the deviation of each band, as reflectance times 10,000.
_VERSION_1 = (775, 1081, 1229, 2497, 2204, 1611), (1282, 1270, 1399, 1368, 1292, 1155)
_VERSION_2 = (1087, 1342, 1433, 2734, 1958, 1363), (2248, 2179, 2178, 1850, 1242, 1049)
#: Width, depth, heads and statistics.
PRITHVIS = {
    "prithvi-1-100m": (768, 12, 12, _VERSION_1),
    "prithvi-2-tiny": (192, 12, 3, _VERSION_2),
    "prithvi-2-300m": (1024, 24, 16, _VERSION_2),
}

type Statistics = Mapping[str, tuple[float, float]]


class Encoder(nn.Module):
    #: (1, width, rows, columns): what is added to each token for its place.
    places: Tensor
    gain: Tensor
    bias: Tensor

    def __init__(self, card: Card, pretrained: Mapping[str, Tensor] | None) -> None:
        super().__init__()
        with torch.device("meta" if pretrained else "cpu"):
            source = _prithvi(card.backbone) if card.backbone in PRITHVIS else _from_timm(card)
        adapt = _adapt_prithvi if card.backbone in PRITHVIS else _adapt_timm
        statistics = adapt(source, card, pretrained)
        self.width = source.embed_dim
        self.patches, self.blocks = source.patch_embed.proj, source.blocks
        self.norm_before, self.norm = source.norm_pre, source.norm

        table = source.pos_embed.detach()
        count = 0 if source.no_embed_class else source.num_prefix_tokens
        tokens = [token.detach() for token in (source.cls_token, source.reg_token) if token is not None]
        prefix = torch.cat([table[:, :0], *tokens], 1)
        self.prefix = nn.Parameter(prefix + table[:, :count] if count else prefix)
        self.register_buffer("places", table[:, count:].mT.unflatten(2, source.patch_embed.grid_size).contiguous())
        gain, bias = torch.tensor([_standardising(band, statistics) for band in card.bands]).T[..., None, None]
        self.register_buffer("gain", gain.contiguous())
        self.register_buffer("bias", bias.contiguous())
        self._window_cells = [side // PATCH_PX for side in card.window]

    def forward(self, image: Tensor) -> Tensor:
        patches = self.patches(image * self.gain + self.bias)
        rows, columns = patches.shape[2:]
        # A training crop takes the places of a random part of a whole window, so that both have the same scale.
        whole = self._window_cells if self.training else [rows, columns]
        top, left = (int(torch.randint(full - part + 1, ())) for full, part in zip(whole, (rows, columns), strict=True))
        places = F.interpolate(self.places, whole, mode="bicubic", align_corners=True)
        tokens = (patches + places[..., top : top + rows, left : left + columns]).flatten(2).mT
        tokens = torch.cat([self.prefix.expand(len(tokens), -1, -1), tokens], 1)
        tokens = self.norm(self.blocks(self.norm_before(tokens)))
        return tokens[:, self.prefix.shape[1] :].mT.unflatten(2, (rows, columns)).float()


def _standardising(band: Band, statistics: Statistics) -> tuple[float, float]:
    """The gain and bias on a band's 0 to 1. Where the backbone has no statistics for it, the imagery's own serve."""
    mean, deviation = statistics.get(band.role, (band.mean, band.deviation or 1))
    return (band.high - band.low) / deviation, (band.low - mean) / deviation


def _prithvi(name: str) -> Any:
    width, depth, heads, _ = PRITHVIS[name]
    norm: Any = partial(nn.LayerNorm, eps=1e-5)
    return VisionTransformer(in_chans=6, num_classes=0, embed_dim=width, depth=depth, num_heads=heads, norm_layer=norm)


def _adapt_prithvi(source: Any, card: Card, pretrained: Mapping[str, Tensor] | None) -> Statistics:
    table = _sines(source.embed_dim)
    if pretrained:
        state = {name.removeprefix("encoder."): value for name, value in pretrained.items()}
        unused = ("decoder", "_dec", "mask_token", "pos_embed", "_embed_enc.scale")
        state = {name: value for name, value in state.items() if not any(part in name for part in unused)}
        # Its patches span one frame of a series.
        state = {name: value.squeeze(2) if value.dim() == 5 else value for name, value in state.items()}
        weights.fill(source, state | {"pos_embed": table}, card.backbone)
    source.pos_embed = nn.Parameter(table)
    _pick_bands(source.patch_embed.proj, card.roles)
    top = max(band.high for band in card.bands)
    unit = next((unit for unit in (1, 10_000) if not card.eight_bit and 0.1 < top / unit < 2), None)
    rows = zip(PRITHVI_BANDS, *PRITHVIS[card.backbone][3], strict=True)
    return {role: (mean * unit / 10_000, deviation * unit / 10_000) for role, mean, deviation in rows} if unit else {}


def _sines(width: int) -> Tensor:
    """(1, 1 + cells, width): sines then cosines of the column, the row and the frame, after zeros for the class."""
    cells = torch.arange(PRITHVI_CELLS**2, dtype=torch.float64)
    parts = []
    for place, sixteenths in ((cells % PRITHVI_CELLS, 6), (cells // PRITHVI_CELLS, 6), (0 * cells, 4)):
        half = width * sixteenths // 32
        angles = place[:, None] * torch.exp(-math.log(10_000) * torch.arange(half, dtype=torch.float64) / half)
        parts += [angles.sin(), angles.cos()]
    return F.pad(torch.cat(parts, 1), (0, 0, 1, 0))[None].float()


def _pick_bands(patches: nn.Conv2d, roles: Sequence[str]) -> None:
    """Each band keeps its own filters. Others start as brightness: in full if none is known, and otherwise faint."""
    weight = patches.weight.detach()
    other = weight[:, :3].sum(1) / len(roles) * (1 if set(roles).isdisjoint(PRITHVI_BANDS) else 0.1)
    filters = [weight[:, PRITHVI_BANDS.index(role)] if role in PRITHVI_BANDS else other for role in roles]
    patches.weight, patches.in_channels = nn.Parameter(torch.stack(filters, 1)), len(roles)


def _from_timm(card: Card) -> Any:
    found = catalogue.weights(card.architecture, card.backbone)
    name = found.repository.removeprefix("timm/") if found else ""
    source: Any = timm.create_model(name, num_classes=0) if name in timm.list_pretrained() else None
    if type(source) is not VisionTransformer or not isinstance(source.patch_embed, PatchEmbed):
        raise ModelError(f"{card.backbone} isn't one of timm's plain ViTs. Choose another BACKBONE.")
    return source


def _adapt_timm(source: Any, card: Card, pretrained: Mapping[str, Tensor] | None) -> Statistics:
    if pretrained:
        state = {name: value for name, value in pretrained.items() if not name.startswith("head.")}
        weights.fill(source, state, card.backbone)
    patches = source.patch_embed.proj
    patches.weight = nn.Parameter(resample_patch_embed(patches.weight.detach(), [PATCH_PX] * 2))
    patches.kernel_size = patches.stride = (PATCH_PX, PATCH_PX)
    for_bands(patches, card.roles)
    rows = zip(RGB, source.pretrained_cfg["mean"], source.pretrained_cfg["std"], strict=True)
    return {role: (255 * mean, 255 * deviation) for role, mean, deviation in rows} if card.eight_bit else {}
