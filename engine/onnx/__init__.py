"""ONNX files: those of other tools as models here, and ours for other tools."""
