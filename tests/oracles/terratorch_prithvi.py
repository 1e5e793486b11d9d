"""Random checkpoints under the published keys, and the last tokens that TerraTorch's encoder gives from each."""

import torch
from terratorch.models.backbones.prithvi_vit import PRETRAINED_BANDS, _create_prithvi

torch.manual_seed(0)
whole = _create_prithvi("prithvi_eo_v2_tiny_tl", encoder_only=False, decoder_depth=1, num_frames=4)
state = {
    name: value if "pos_embed" in name else value + 0.05 * torch.randn_like(value)
    for name, value in whole.state_dict().items()
}
torch.save(state, "version-2.pt")
# Version 1 has no prefixes, and no scales for time and place.
torch.save({name.partition(".")[2]: value for name, value in state.items() if "_enc." not in name}, "version-1.pt")

expected = {}
for name, bands in (("six", PRETRAINED_BANDS), ("rgb", PRETRAINED_BANDS[2::-1])):
    encoder = _create_prithvi("prithvi_eo_v2_tiny_tl", pretrained=True, ckpt_path="version-2.pt", model_bands=bands)
    image = torch.randn(1, len(bands), 320, 256)
    with torch.no_grad():
        expected |= {f"{name} input": image, name: encoder.eval().forward_features(image)[-1]}
torch.save(expected, "expected.pt")
