"""The published UNet over TorchGeo's grid sampler: RASTER MODEL RESULT.tif

Channels last, and bf16 where the processor has it, are the fastest that torch runs it.
"""

import json
import sys
import zipfile

import numpy as np
import rasterio
import safetensors.torch
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader
from torchgeo.datasets import RasterDataset, stack_samples
from torchgeo.samplers import GridGeoSampler

SIDE, MARGIN = 256, 16

with zipfile.ZipFile(sys.argv[2]) as archive:
    weights = safetensors.torch.load(archive.read("weights.safetensors"))
    low, high = np.array([(b["low"], b["high"]) for b in json.loads(archive.read("card.json"))["bands"]], "f").T


def layer(operation, x, name, **settings):
    return operation(x, weights[f"{name}.weight"], weights[f"{name}.bias"], **settings)


def level(x, name):
    return layer(F.conv2d, layer(F.conv2d, x, f"{name}.0", padding=1).relu(), f"{name}.3", padding=1).relu()


def unet(x):
    skips = []
    for n in range(5):
        skips.append(level(F.max_pool2d(skips[-1], 2) if n else x, f"down.{n}"))
    x = skips.pop()
    for n in range(4):
        x = level(torch.cat([layer(F.conv_transpose2d, x, f"enlarge.{n}", stride=2), skips.pop()], 1), f"up.{n}")
    return layer(F.conv2d, x, "output")


dataset = RasterDataset(sys.argv[1])
loader = DataLoader(dataset, 4, sampler=GridGeoSampler(dataset, SIDE, SIDE - 2 * MARGIN), collate_fn=stack_samples)
with rasterio.open(sys.argv[1]) as source:
    profile = source.profile | {"count": 1, "dtype": "uint8", "nodata": None}
mask = np.zeros((profile["height"] + SIDE, profile["width"] + SIDE), np.uint8)
low, high = (torch.from_numpy(edge)[:, None, None] for edge in (low, high))
with torch.inference_mode(), torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported()):
    for batch in loader:
        bands = batch["image"].clamp(min=0) * 1e-4
        ratio = bands[:, 3:] / (bands[:, 3:] + bands[:, 2:3] + 5e-4)
        windows = torch.cat([((bands - low) / (high - low)).clamp(0, 2), ratio], 1)
        logits = unet(windows.contiguous(memory_format=torch.channels_last))
        for wheat, bounds in zip(
            ((logits[:, 0] > logits[:, 1]) & (bands[:, 3] > 0)).numpy(), batch["bounds"], strict=True
        ):
            left, top = (round(edge) for edge in ~profile["transform"] * (bounds[0].item(), bounds[4].item()))
            # A margin is only context, except at the raster's edge.
            x, y = (max(-edge, MARGIN * (edge > 0)) for edge in (left, top))
            rows = SIDE if top + SIDE >= profile["height"] else SIDE - MARGIN
            mask[top + y : top + rows, left + x : left + SIDE] = wheat[y:rows, x:]
with rasterio.open(sys.argv[3], "w", **profile) as file:
    file.write(mask[: profile["height"], : profile["width"]], 1)
