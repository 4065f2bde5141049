#!/usr/bin/env python3
"""Time transformers on SmolVLM-256M with the default model's adapters (pip: torch, transformers, pillow).

  smolvlm.py encoder|prefill|decoding|smolvlm f32|int8 PHOTO...

The parts are those of `mcnoc bench photo`. int8 is PyTorch's dynamic quantisation of every linear layer.
"""

import json
import statistics
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from tokenizers import ByteLevelBPETokenizer
from transformers import AutoModelForImageTextToText

NAME = "HuggingFaceTB/SmolVLM-256M-Instruct"
ADAPTERS = Path(__file__).parents[2] / "trainer/captioner/model/general.safetensors"
BEFORE_PHOTO = "<|im_start|>User:<fake_token_around_image><global-img>"
AFTER_PHOTO = "<fake_token_around_image>Write a short caption.<end_of_utterance>\nAssistant:"


def add_adapters(model: Any) -> None:
    """With them it writes captions as long as ours."""
    tensors = load_file(ADAPTERS)
    for number, layer in enumerate(model.model.text_model.layers):
        attention, feed_forward = layer.self_attn, layer.mlp
        for name, parts in {
            "query_key_value": [attention.q_proj, attention.k_proj, attention.v_proj],
            "attention_output": [attention.o_proj],
            "expand": [feed_forward.gate_proj, feed_forward.up_proj],
            "contract": [feed_forward.down_proj],
        }.items():
            down, up = (tensors[f"template.transformer.blocks.{number}.{name}.{half}"] for half in ("down", "up"))
            changes = (down.float() @ up.float()).T.split([part.out_features for part in parts])
            for part, change in zip(parts, changes, strict=True):
                part.weight += change


def main(part: str, precision: str, *photos: str) -> None:
    torch.set_grad_enabled(False)
    model = AutoModelForImageTextToText.from_pretrained(NAME, dtype=torch.float32).eval()
    add_adapters(model)
    if precision == "int8":
        torch.ao.quantization.quantize_dynamic(model, {torch.nn.Linear}, inplace=True)
    vocabulary, merges, added = (
        hf_hub_download(NAME, file) for file in ("vocab.json", "merges.txt", "added_tokens.json")
    )
    tokeniser = ByteLevelBPETokenizer(vocabulary, merges)
    special = json.loads(Path(added).read_text())
    tokeniser.add_special_tokens(["<|im_start|>", *sorted(special, key=special.get)])
    before, after = (
        model.get_input_embeddings()(torch.tensor(tokeniser.encode(text).ids)) for text in (BEFORE_PHOTO, AFTER_PHOTO)
    )
    stop = tokeniser.token_to_id(".")

    def encode(photo: str) -> torch.Tensor:
        square = Image.open(photo).convert("RGB").resize((512, 512), Image.Resampling.LANCZOS)
        pixels = torch.tensor(np.array(square)).permute(2, 0, 1)[None] / 127.5 - 1
        tokens = model.model.connector(model.model.vision_model(pixel_values=pixels).last_hidden_state)[0]
        return torch.cat([before, tokens, after])[None]

    times = []
    for photo in photos:
        start = time.perf_counter()
        prompt = encode(photo)
        if part in ("prefill", "decoding"):
            start = time.perf_counter()
        if part == "prefill":
            model.model.text_model(inputs_embeds=prompt, use_cache=True)
        elif part != "encoder":
            model.generate(inputs_embeds=prompt, num_beams=3, max_new_tokens=24, eos_token_id=stop, pad_token_id=stop)
        times.append(time.perf_counter() - start)
    print(f"{statistics.median(times[1:]):.5f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
