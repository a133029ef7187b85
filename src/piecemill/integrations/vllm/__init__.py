"""The plug-in behind vLLM's `--tokenizer-mode piecemill`.

Every vLLM process calls `register`, which only tells vLLM where the classes for our modes are. The
rest of piecemill is not imported, and nothing changes, until one of those modes is chosen.
"""

import logging
from importlib import import_module

# Each mode, and its class in `renderers`.
_RENDERERS = {"piecemill": "Renderer", "piecemill-unforgeable": "UnforgeableRenderer"}


def register() -> None:
    """The entry point in `vllm.general_plugins`. It may be called again, and never raises.

    vLLM calls it in every mode and would not start after an exception. Releases up to 0.14 lack the
    registries, and later ones may change them. vLLM then refuses our modes as unknown.
    """
    try:
        tokenizers = import_module("vllm.tokenizers.registry").TokenizerRegistry
        renderers = import_module("vllm.renderers.registry").RENDERER_REGISTRY
        for mode, renderer in _RENDERERS.items():
            if mode not in tokenizers.tokenizers:
                renderers.register(mode, f"{__name__}.renderers", renderer)
                tokenizers.register(mode, f"{__name__}.tokenizer", "Loader")
    except Exception as error:
        message = "piecemill's tokenizer modes are not available in this version of vLLM: %r"
        logging.getLogger("vllm.piecemill").info(message, error)
