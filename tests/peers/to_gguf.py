"""Convert a Hugging Face SmolLM2 checkpoint to a GGUF file for llama-server."""

from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 - importing it teaches NumPy the checkpoint's bfloat16.
import numpy as np
from conversion import JsonObject, read_tokens, run
from numpy.typing import NDArray
from safetensors.numpy import load_file


def add_hyperparameters(writer: gguf.GGUFWriter, config: JsonObject) -> None:
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer: gguf.GGUFWriter, checkpoint: Path) -> None:
    tokens = read_tokens(checkpoint)
    writer.add_tokenizer_model("gpt2")  # llama.cpp's name for byte-level BPE.
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(list(tokens))
    writer.add_token_types(list(tokens.values()))
    # The merges, the special token ids and the chat template.
    gguf.SpecialVocab(checkpoint, load_merges=True).add_to_gguf(writer)


def interleave_rotary_rows(weight: NDArray[Any], heads: int) -> NDArray[Any]:
    """Reorder a query or key projection for llama.cpp's rotary embedding.

    Hugging Face pairs each row in the first half of a head with the matching
    row in the second half. llama.cpp pairs adjacent rows.
    """
    rows, columns = weight.shape
    halves = weight.reshape(heads, 2, rows // heads // 2, columns)
    return halves.swapaxes(1, 2).reshape(rows, columns)


def add_tensors(writer: gguf.GGUFWriter, checkpoint: Path, config: JsonObject) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weight in sorted(load_file(checkpoint / "model.safetensors").items()):
        gguf_name = names.get_name(name, try_suffixes=(".weight",))
        if gguf_name is None:
            raise ValueError(f"tensor {name} is not part of the Llama architecture")

        if name.endswith(".q_proj.weight"):
            weight = interleave_rotary_rows(weight, config["num_attention_heads"])
        elif name.endswith(".k_proj.weight"):
            weight = interleave_rotary_rows(weight, config["num_key_value_heads"])

        # llama.cpp needs the one-dimensional norm weights in full precision.
        dtype = np.float32 if weight.ndim == 1 else np.float16
        writer.add_tensor(gguf_name, weight.astype(dtype))


def fill(writer: gguf.GGUFWriter, checkpoint: Path, config: JsonObject) -> None:
    add_hyperparameters(writer, config)
    add_tokenizer(writer, checkpoint)
    add_tensors(writer, checkpoint, config)


if __name__ == "__main__":
    run("llama", fill)
