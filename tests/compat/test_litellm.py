"""The recipe for LiteLLM in docs/servers.md, beside LiteLLM's own tokenizer."""

import json
import os
import re
import subprocess
import sys

import pytest
from adapters import sample_texts
from samples.cache import installed
from support import ROOT, model_path

# LiteLLM downloads these lists unless it is told to use its own copies.
LISTS = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "POLICY_TEMPLATES")
NO_NETWORK = """
import os, sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print("tried to use the network:", arguments, file=sys.stderr, flush=True)
        os._exit(1)

sys.addaudithook(refuse)
"""
CHECKS = """
import json

theirs = litellm.create_tokenizer(open(sys.argv[1], encoding="utf-8").read())
assert isinstance(counter["tokenizer"], Tokenizer)
assert n_tokens == litellm.token_counter(custom_tokenizer=theirs, messages=messages) > 6
tools = [{"type": "function", "function": {"name": "tides", "description": "High and low water"}}]

def results(tokenizer, text):
    chat = [{"role": "user", "content": [{"type": "text", "text": text}]}]
    ids = litellm.encode(text=text, custom_tokenizer=tokenizer)
    return (
        litellm.token_counter(custom_tokenizer=tokenizer, text=text),
        litellm.token_counter(custom_tokenizer=tokenizer, messages=chat, tools=tools),
        ids,
        litellm.decode(tokens=ids, custom_tokenizer=tokenizer),
    )

for text in json.load(sys.stdin):
    assert results(counter, text) == results(theirs, text), text
"""


@pytest.mark.clients
def test_the_recipe_counts_as_litellm_does():
    section = (ROOT / "docs" / "servers.md").read_text("utf-8").partition("## LiteLLM")[2]
    recipe = re.search(r"^```py\n(.*?)^```", section, re.M | re.S)[1]
    recipe, loads = re.subn(r'from_pretrained\(".*?"\)', "from_file(sys.argv[1])", recipe)
    assert loads == 1
    paths = [*filter(None, [os.getenv("PYTHONPATH")]), str(installed("litellm==1.116.0"))]
    env = os.environ | {f"LITELLM_LOCAL_{name}": "True" for name in LISTS}
    subprocess.run(
        [sys.executable, "-c", NO_NETWORK + recipe + CHECKS, model_path("smollm2")],
        input=json.dumps([*sample_texts(200, 0), "<|im_start|>user"]),
        env=env | {"PYTHONPATH": os.pathsep.join(paths), "HF_HUB_OFFLINE": "1"},
        text=True,
        check=True,
    )
