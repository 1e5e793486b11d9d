"""Captions as sequences of vectors, from a frozen language model."""

import threading
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import transformers
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from .. import pretrained

#: Members of a small model's file.
WEIGHTS, TOKENIZER = "text.safetensors", "tokenizer.json"
REMEMBERED = 1024


class Text:
    def __init__(self, model: Any, tokenizer: Tokenizer) -> None:
        self.model, self._tokenizer = model.eval(), tokenizer
        self._lock = threading.Lock()
        self._vectors = lru_cache(REMEMBERED)(self._encode)

    def __call__(self, captions: Sequence[str], max_tokens: int) -> tuple[Tensor, Tensor]:
        """Vectors (N, tokens, width), and which of them aren't padding."""
        with self._lock:
            each = [self._vectors(caption, max_tokens) for caption in captions]
        return pad_sequence(each, True), pad_sequence([torch.ones(len(one), dtype=torch.bool) for one in each], True)

    def length(self, caption: str) -> int:
        return len(self._tokenizer.encode(caption))

    @cached_property
    def members(self) -> dict[str, bytes]:
        state = {name: value.half().cpu() for name, value in self.model.state_dict().items()}
        return {WEIGHTS: safetensors.torch.save(state), TOKENIZER: self._tokenizer.to_str().encode()}

    @torch.no_grad()
    def _encode(self, caption: str, max_tokens: int) -> Tensor:
        ids = torch.tensor([self._tokenizer.encode(caption).ids[:max_tokens]], device=self.model.device)
        with torch.autocast(ids.device.type, enabled=False):
            return self.model(input_ids=ids).last_hidden_state[0].float().cpu()


def minilm(state: Mapping[str, Tensor]) -> Any:
    config = transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    model = transformers.BertModel(config, add_pooling_layer=False)
    # Rounded as the model file will hold them.
    used = {
        name: value.half()
        for name, value in state.items()
        if not name.startswith(("pooler", "embeddings.position_ids"))
    }
    pretrained.fill(model, used, "MiniLM")
    return model


def gemma(sana: Path) -> Any:
    settings: dict[str, Any] = {"attn_implementation": "eager", "use_safetensors": True, "dtype": torch.bfloat16}
    return transformers.Gemma2Model.from_pretrained(sana / "text_encoder", **settings)  # nosec B615
