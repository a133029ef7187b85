"""The parts of vLLM that need no GPU and no weights: its renderer and its detokenizer."""

import os
from functools import cache

from samples.models import HUB

ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    # Without this, vLLM may find its own IP address by opening a socket to an outside address.
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_ALLOW_LONG_MAX_MODEL_LEN": "1",
}
os.environ.update(ENVIRONMENT)


def config(mode, **options):
    from vllm.config import DeviceConfig, ModelConfig, VllmConfig
    from vllm.plugins import load_general_plugins

    load_general_plugins()  # Finds piecemill by its installed entry point.
    model = ModelConfig(HUB["smollm2"], tokenizer_mode=mode, **options)
    return VllmConfig(model_config=model, device_config=DeviceConfig("cpu"))


@cache
def renderer(mode, **options):
    from vllm.renderers import renderer_from_config

    return renderer_from_config(config(mode, **options))


def chat_params(**variables):
    """Chat parameters as vLLM's server builds them."""
    from vllm.renderers import ChatParams

    return ChatParams(
        chat_template_kwargs={"tokenize": False, "add_generation_prompt": True} | variables
    )


def limits(total=8192, **options):
    from vllm.renderers import TokenizeParams

    return TokenizeParams(max_total_tokens=total, **{"add_special_tokens": False} | options)


def chat_ids(renderer, messages, limit=None, **variables):
    _, (prompt,) = renderer.render_chat([messages], chat_params(**variables), limit or limits())
    return list(prompt["prompt_token_ids"])


def request(prompt, **sampling):
    from vllm import SamplingParams
    from vllm.v1.engine import EngineCoreRequest

    unused = ("mm_features", "pooling_params", "lora_request", "cache_salt", "data_parallel_rank")
    return EngineCoreRequest(
        request_id="0",
        prompt_token_ids=prompt,
        sampling_params=SamplingParams(**sampling),
        arrival_time=0.0,
        **dict.fromkeys(unused),
    )


def detokenizer(renderer, request):
    from vllm.v1.engine.detokenizer import IncrementalDetokenizer

    return IncrementalDetokenizer.from_new_request(renderer.tokenizer, request)
