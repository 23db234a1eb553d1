"""Made-up tickets, and a tiny sentence encoder on disk that can tell them apart."""

import json

import numpy as np
import torch
import transformers
from support import draft, write_table

TOPICS = {"billing": "invoice refund charge price", "login": "password locked account token"}
FILLER = "please help with my the again today about is a hello thanks"
WORDS = " ".join([*TOPICS.values(), FILLER]).split()
MOST_TOKENS = 16


def save_encoder(folder, pooling=None, steps=("Transformer", "Pooling", "Normalize"), seed=0):
    """Save it as sentence-transformers would, and return the settings that name it."""
    names = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, "query", ":"]
    transformers.BertTokenizer({name: number for number, name in enumerate(names)}).save_pretrained(folder)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    torch.manual_seed(seed)
    config = transformers.BertConfig(vocab_size=len(names), max_position_embeddings=32, **sizes)
    transformers.BertModel(config).save_pretrained(folder)
    (folder / "Pooling").mkdir(exist_ok=True)
    for name, content in {
        "modules.json": [{"type": f"sentence_transformers.models.{step}", "path": step} for step in steps],
        "Pooling/config.json": pooling or {"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True},
        "sentence_bert_config.json": {"max_seq_length": MOST_TOKENS},
    }.items():
        (folder / name).write_text(json.dumps(content))
    return (f"model.path={folder}",)


def tickets(rows, seed=0):
    """Return a table, header first. The text tells the class."""
    rng, table = np.random.default_rng(seed), [["id", "message", "label"]]
    for number in range(rows):
        label = list(TOPICS)[number % 2]
        words = [*rng.choice(TOPICS[label].split(), 4), *rng.choice(FILLER.split(), rng.integers(3, 7))]
        table.append([f"t{seed}-{number:03}", " ".join(rng.permutation(words)), label])
    return table


def ticket_sites(folder, change=lambda table: table):
    """Write two sites and a test set, and return the config that `init` drafts for them."""
    names = "north", "south", "test"
    paths = [write_table(folder / f"{name}.csv", change(tickets(60, seed))) for seed, name in enumerate(names)]
    return draft(folder, *paths)
