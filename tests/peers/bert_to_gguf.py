"""Convert a Hugging Face BERT sentence encoder to a GGUF file for llama-server."""

import argparse
from pathlib import Path

import gguf
import numpy as np
from safetensors.numpy import load_file
from to_gguf import JsonObject, read_json

# A constant range and a classification head. Neither contributes to an embedding.
UNUSED_TENSORS = ("embeddings.position_ids", "pooler.")


def add_hyperparameters(writer: gguf.GGUFWriter, config: JsonObject) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_token_type_count(config["type_vocab_size"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)


def respell(piece: str) -> str:
    """Mark the piece that starts a word, where WordPiece marks the ones that follow."""
    return piece[2:] if piece.startswith("##") else f"\u2581{piece}"


def add_tokenizer(writer: gguf.GGUFWriter, checkpoint: Path) -> None:
    tokenizer = read_json(checkpoint / "tokenizer.json")
    token_ids: dict[str, int] = tokenizer["model"]["vocab"]
    control_tokens = {added["content"] for added in tokenizer["added_tokens"]}

    # GGUF stores no ids: a token's id is its position in the list.
    tokens = sorted(token_ids, key=lambda token: token_ids[token])
    token_types = [
        gguf.TokenType.CONTROL if token in control_tokens else gguf.TokenType.NORMAL
        for token in tokens
    ]

    writer.add_tokenizer_model("bert")  # llama.cpp's name for WordPiece.
    writer.add_token_list(
        [token if token in control_tokens else respell(token) for token in tokens]
    )
    writer.add_token_types(token_types)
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


def convert(checkpoint: Path, output: Path) -> None:
    config = read_json(checkpoint / "config.json")
    writer = gguf.GGUFWriter(output, arch="bert")
    add_hyperparameters(writer, config)
    add_tokenizer(writer, checkpoint)
    add_tensors(writer, checkpoint, config)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path, help="directory of the checkpoint")
    parser.add_argument("output", type=Path, help="GGUF file to write")
    args = parser.parse_args()
    convert(args.checkpoint, args.output)


if __name__ == "__main__":
    main()
