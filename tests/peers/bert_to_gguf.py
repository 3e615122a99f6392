"""Convert a Hugging Face BERT sentence encoder to a GGUF file for llama-server."""

from pathlib import Path

import gguf
import numpy as np
from conversion import JsonObject, read_tokens, run
from safetensors.numpy import load_file

# A constant range and a classification head. Neither contributes to an embedding.
UNUSED_TENSORS = ("embeddings.position_ids", "pooler.")


def add_hyperparameters(writer: gguf.GGUFWriter, config: JsonObject) -> None:
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_token_type_count(config["type_vocab_size"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)


def respell(piece: str) -> str:
    """Mark the piece that starts a word, where WordPiece marks the ones that follow."""
    return piece[2:] if piece.startswith("##") else f"\u2581{piece}"


def add_tokenizer(writer: gguf.GGUFWriter, checkpoint: Path) -> None:
    tokens = read_tokens(checkpoint)
    token_ids = {token: position for position, token in enumerate(tokens)}
    writer.add_tokenizer_model("bert")  # llama.cpp's name for WordPiece.
    writer.add_token_list(
        [
            token if kind == gguf.TokenType.CONTROL else respell(token)
            for token, kind in tokens.items()
        ]
    )
    writer.add_token_types(list(tokens.values()))
    writer.add_bos_token_id(token_ids["[CLS]"])
    writer.add_sep_token_id(token_ids["[SEP]"])
    writer.add_unk_token_id(token_ids["[UNK]"])
    writer.add_pad_token_id(token_ids["[PAD]"])
    writer.add_mask_token_id(token_ids["[MASK]"])


def add_tensors(writer: gguf.GGUFWriter, checkpoint: Path, config: JsonObject) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    for name, weight in sorted(load_file(checkpoint / "model.safetensors").items()):
        if name.startswith(UNUSED_TENSORS):
            continue
        gguf_name = names.get_name(name, try_suffixes=(".weight", ".bias"))
        if gguf_name is None:
            raise ValueError(f"tensor {name} is not part of the BERT architecture")
        writer.add_tensor(gguf_name, weight.astype(np.float32))


def fill(writer: gguf.GGUFWriter, checkpoint: Path, config: JsonObject) -> None:
    add_hyperparameters(writer, config)
    add_tokenizer(writer, checkpoint)
    add_tensors(writer, checkpoint, config)


if __name__ == "__main__":
    run("bert", fill)
