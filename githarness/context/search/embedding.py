"""From texts to vectors, with a small model that runs on this machine."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from importlib.util import find_spec
from itertools import compress

from githarness.secrets import mask
from githarness.text import inert, shorten, squeeze

log = logging.getLogger(__name__)

MODEL = "Xenova/all-MiniLM-L6-v2"
_FILES = ("tokenizer.json", "onnx/model_quantized.onnx")
_MAX_TOKENS = 128

Embed = Callable[[Sequence[str]], list[bytes]]  # unit vectors, as little-endian 32-bit floats


def is_installed() -> bool:
    return all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub")))


@cache
def local_embedder(may_download: bool) -> Embed | None:
    """None if the model cannot be had, which is said once."""
    try:
        return _load(may_download)
    except Exception as error:  # noqa: BLE001 (onnxruntime and tokenizers raise no narrower class)
        cause = shorten(inert(mask(squeeze(str(error)))), 160)
        log.warning("Searching by keywords only, since %s could not be loaded: %s", MODEL, cause)
        return None


def _load(may_download: bool) -> Embed:
    import numpy
    import onnxruntime
    from tokenizers import Tokenizer

    vocabulary, weights = (_fetch(name, may_download) for name in _FILES)
    tokenizer = Tokenizer.from_file(vocabulary).compile()
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # its threads spin against whatever else is running
    session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])

    # One at a time: in a batch, quantization would make a text's vector depend on its neighbours.
    def vector(text: str) -> bytes:
        tokens = tokenizer.encode(text.encode(errors="replace").decode())
        *start, end = compress(tokens.ids, tokens.attention_mask)
        ids = numpy.array([[*start[: _MAX_TOKENS - 1], end]], "int64")
        inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": 0 * ids}
        mean = session.run(None, inputs)[0][0].mean(axis=0)
        return bytes((mean / numpy.linalg.norm(mean)).astype("<f4").tobytes())

    return lambda texts: list(map(vector, texts))


def _fetch(name: str, may_download: bool) -> str:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(MODEL, name), str):
        return cached
    if not may_download:
        raise FileNotFoundError(
            f"privacy mode downloads nothing. Run `hf download {MODEL} {' '.join(_FILES)}`."
        )
    return str(hf_hub_download(MODEL, name, token=False))
