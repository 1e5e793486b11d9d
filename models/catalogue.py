"""Every architecture that can be trained, and the pretrained backbones, by name. Standard library only."""

import re
from dataclasses import dataclass


@dataclass(frozen=True)
class Weights:
    """Pretrained weights on the Hugging Face hub. Those that the tests can fetch are pinned to one commit."""

    repository: str
    revision: str = "main"
    filename: str = "model.safetensors"


@dataclass(frozen=True)
class Architecture:
    name: str
    task: str
    #: The `network.Network` subclass, as "module.Class" within this package.
    network: str
    #: Of `BACKBONES`, the default first. With none, it starts from random weights.
    backbones: tuple[str, ...] = ()
    #: The only bands that it takes, from imagery that has them all.
    bands: tuple[str, ...] = ()
    #: Whether a segmenter has one output for each class and one for the background, and no more.
    plain: bool = False
    #: Whether a detector can give oriented boxes.
    orients: bool = False
    #: The sides of its input are multiples of this, or else always `window_px`.
    stride_px: int = 16
    window_px: int = 0
    #: The side of training crops, where the labels don't choose it.
    crop_px: int = 0
    #: Whether it becomes a graph that runs without torch.
    compiles: bool = True
    #: Roughly how many times longer than the default it takes over the same ground.
    slowness: int = 1


BACKBONES = {
    "mobilenetv3": Weights("timm/mobilenetv3_large_100.ra_in1k", "96f46a1c52932f27492dff66c72378eb99b443a7"),
    "vgg16-bn": Weights("timm/vgg16_bn.tv_in1k"),
    "prithvi-2-tiny": Weights("ibm-nasa-geospatial/Prithvi-EO-2.0-tiny-TL", filename="Prithvi_EO_V2_tiny_TL.pt"),
    "prithvi-1-100m": Weights("ibm-nasa-geospatial/Prithvi-EO-1.0-100M", filename="Prithvi_EO_V1_100M.pt"),
    "prithvi-2-300m": Weights("ibm-nasa-geospatial/Prithvi-EO-2.0-300M", filename="Prithvi_EO_V2_300M.pt"),
    "dinov2-small": Weights("timm/vit_small_patch14_dinov2.lvd142m", "4610ca143709d58a633b6397a74412c2c3842454"),
    "vit-tiny": Weights("timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k", "7d3afdd0cf93ad84d986eb2d6bcc5812ebd0b106"),
}
SAM = Weights("facebook/sam2.1-hiera-tiny", "de431c4043854a71d8101e17995dfe596bf101a5")
MINILM = Weights("sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41")
INCEPTION = Weights("timm/inception_v3.tv_in1k", "393d84cc85c467d8fbc0dc81a65c04e87a32572c")
CLIP = Weights("openai/clip-vit-base-patch16", filename="pytorch_model.bin")
SANA = Weights("Efficient-Large-Model/Sana_600M_512px_diffusers")
RELEASED_FLOWSAT = Weights("Djisgod/flowsat-fmow-512", filename="model_0.pt")
#: What MODEL calls it.
RELEASED_NAME = "flowsat-fmow-512"
SANA_LICENCES = (
    "Sana's weights, which FlowSat's derive from, are reported to be for non-commercial use only "
    f"(https://huggingface.co/{SANA.repository}). Their text encoder is Gemma 2, "
    "under the Gemma Terms of Use (https://ai.google.dev/gemma/terms)."
)
#: Among an architecture's backbones, this stands for any name of that form.
TIMM_VIT = "a timm ViT with its tag, such as vit_base_patch16_224.augreg_in21k"
_LIGHT, _YOLOV1 = ("mobilenetv3",), ("vgg16-bn", "mobilenetv3")
_VITS = ("prithvi-2-tiny", "prithvi-1-100m", "prithvi-2-300m", "dinov2-small", "vit-tiny", TIMM_VIT)

DEFAULT_DETECTOR, DEFAULT_SEGMENTER, DEFAULT_GENERATOR, LARGE_GENERATOR = "scout", "mapper", "flowsat-small", "flowsat"
ARCHITECTURES = {
    entry.name: entry
    for entry in (
        Architecture("scout", "detect", "scout.Scout", _LIGHT, orients=True),
        Architecture("yolov5n", "detect", "yolov5.Nano", stride_px=32, crop_px=192),
        Architecture("yolov5s", "detect", "yolov5.Small", stride_px=32, crop_px=192, slowness=3),
        Architecture("yolov1-7", "detect", "yolov1.Basic", _YOLOV1, window_px=448, crop_px=448, slowness=6),
        Architecture("yolov1-14", "detect", "yolov1.Improved", _YOLOV1, window_px=448, crop_px=448, slowness=6),
        Architecture(
            "prithvi-frcnn",
            "detect",
            "frcnn.VitRcnn",
            _VITS,
            bands=("blue", "green", "red", "nir", "swir1", "swir2"),
            window_px=512,
            crop_px=160,
            compiles=False,
            slowness=25,
        ),
        Architecture("mapper", "segment", "mapper.Mapper", _LIGHT),
        Architecture("unet", "segment", "unet.UNet", bands=("blue", "green", "red", "nir"), plain=True),
        Architecture("flowsat-small", "generate", "flowsat.network.Small", window_px=64, compiles=False),
        Architecture("flowsat", "generate", "flowsat.network.FlowSat", window_px=512, compiles=False),
    )
}
#: The algorithm that makes the models of each task, and the one that runs them.
TRAINERS = {"detect": "Train detector", "segment": "Train segmenter", "generate": "Train generator"}
USERS = {"detect": "Detect objects", "segment": "Segment", "generate": "Generate imagery"}


def names(task: str) -> tuple[str, ...]:
    return tuple(name for name, entry in ARCHITECTURES.items() if entry.task == task)


def weights(architecture: str, backbone: str) -> Weights | None:
    """None where the architecture has no such backbone."""
    offered = ARCHITECTURES[architecture].backbones
    if TIMM_VIT in offered and re.fullmatch(r"(vit|deit)\w+\.[\w-]+", backbone, re.ASCII):
        return Weights(f"timm/{backbone}")
    return BACKBONES.get(backbone) if backbone in offered else None
