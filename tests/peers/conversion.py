"""What converting any Hugging Face checkpoint to a GGUF file takes."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf

JsonObject = dict[str, Any]


def read_json(path: Path) -> JsonObject:
    document: JsonObject = json.loads(path.read_bytes())
    return document


def read_tokens(checkpoint: Path) -> dict[str, gguf.TokenType]:
    """In the order of their ids, since GGUF takes a token's position for its id."""
    tokenizer = read_json(checkpoint / "tokenizer.json")
    token_ids: dict[str, int] = tokenizer["model"]["vocab"]
    control = {added["content"] for added in tokenizer["added_tokens"]}
    return {
        token: gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL
        for token in sorted(token_ids, key=lambda token: token_ids[token])
    }


def run(arch: str, fill: Callable[[gguf.GGUFWriter, Path, JsonObject], None]) -> None:
    """Convert the checkpoint that the command line names. `fill` adds what is its own."""
    parser = argparse.ArgumentParser(description=f"Convert a {arch} checkpoint.")
    parser.add_argument("checkpoint", type=Path, help="directory of the checkpoint")
    parser.add_argument("output", type=Path, help="GGUF file to write")
    args = parser.parse_args()

    config = read_json(args.checkpoint / "config.json")
    writer = gguf.GGUFWriter(args.output, arch=arch)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    fill(writer, args.checkpoint, config)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
