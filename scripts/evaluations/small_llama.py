"""Usage: python small_llama.py [MODEL]

Writes a small Llama with random Q8_0 weights to MODEL, which takes the package `gguf`. Without an
argument it does so in a temporary folder, and holds llama-cpp-python's logits to NumPy's.
"""

import sys
import tempfile

import gguf
import numpy as np

WIDTH, HIDDEN, LAYERS, HEADS, WORDS = 512, 1408, 4, 8, 1024
EPSILON = 1e-5
Q8_0 = gguf.GGMLQuantizationType.Q8_0
SHAPES = {
    "attn_q": (WIDTH, WIDTH),
    "attn_k": (WIDTH, WIDTH),
    "attn_v": (WIDTH, WIDTH),
    "attn_output": (WIDTH, WIDTH),
    "ffn_gate": (HIDDEN, WIDTH),
    "ffn_up": (HIDDEN, WIDTH),
    "ffn_down": (WIDTH, HIDDEN),
}


def write_model(path: str) -> dict[str, np.ndarray]:
    """Returns the matrices, as they are once quantised."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(512)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_block_count(LAYERS)
    writer.add_head_count(HEADS)
    writer.add_layer_norm_rms_eps(EPSILON)
    writer.add_tokenizer_model("llama")
    words = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    writer.add_token_list(words + [f"word{number}" for number in range(len(words), WORDS)])

    shapes = {"token_embd": (WORDS, WIDTH), "output": (WORDS, WIDTH)}
    norms = ["output_norm"]
    for layer in range(LAYERS):
        shapes |= {f"blk.{layer}.{name}": shape for name, shape in SHAPES.items()}
        norms += [f"blk.{layer}.attn_norm", f"blk.{layer}.ffn_norm"]
    for name in norms:
        writer.add_tensor(f"{name}.weight", np.ones(WIDTH, "f4"))
    random = np.random.default_rng(0)
    matrices = {}
    for name, shape in shapes.items():
        packed = gguf.quantize(random.standard_normal(shape, "f4") / shape[1] ** 0.5, Q8_0)
        writer.add_tensor(f"{name}.weight", packed, raw_dtype=Q8_0)
        matrices[name] = gguf.dequantize(packed, Q8_0)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return matrices


def first_logits(matrices: dict[str, np.ndarray], token: int) -> np.ndarray:
    """The first token attends only to itself, so its attention is its own value."""

    def normed(x: np.ndarray) -> np.ndarray:
        return x / np.sqrt(np.mean(x * x) + EPSILON)

    x = matrices["token_embd"][token]
    for layer in range(LAYERS):
        own = {name: matrices[f"blk.{layer}.{name}"] for name in SHAPES}
        x = x + own["attn_output"] @ (own["attn_v"] @ normed(x))
        gate = own["ffn_gate"] @ normed(x)
        x = x + own["ffn_down"] @ (gate / (1 + np.exp(-gate)) * (own["ffn_up"] @ normed(x)))
    return matrices["output"] @ normed(x)


def check() -> None:
    import llama_cpp

    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/model.gguf"
        expected = first_logits(write_model(path), 300)
        model = llama_cpp.Llama(
            path, n_threads=1, n_threads_batch=1, logits_all=True, verbose=False
        )
        model.eval([300])
    error = np.linalg.norm(model.scores[0] - expected) / np.linalg.norm(expected)
    assert error < 0.05, f"the logits are off by {error:.1%}"


if __name__ == "__main__":
    if sys.argv[1:]:
        write_model(sys.argv[1])
    else:
        check()
