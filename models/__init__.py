"""Networks, their losses and decoders, the model file and the catalogue. Nothing here knows about maps."""
