"""What follows for the other settings once the data has text."""

from fedlnl.config.sources import Flat

_HEADS = ("linear", "mlp", "splines")
_ROUNDS = "federation.rounds"
_FINE_TUNING: Flat = {
    "train.optimizer": "adamw",
    "train.lr": 1e-4,
    "train.weight_decay": 0.01,
    "train.epochs": 1,
    "train.schedule": "cosine",
    _ROUNDS: 10,
}
"""A head's pace, over thousands of steps, would wipe out what the encoder knows."""


def for_text(stored: Flat, overrides: Flat) -> tuple[Flat, Flat]:
    """Return a file's settings and the overrides. A table with text is data=text, and needs an encoder."""
    given = stored | overrides
    has_text = any(key.startswith("data.columns.") and kind == "text" for key, kind in given.items())
    if not (given.get("data.name") == "text" or (given.get("data.name") == "table" and has_text)):
        return stored, overrides
    if _is_tuned(given):
        stored = _FINE_TUNING | (stored if _is_tuned(stored) else _without_a_heads_pace(stored))
    model = {} if given.get("model.name") else {"model.name": "sentence"}
    return _with_encoder(stored), _with_encoder(overrides) | model | {"data.name": "text"}


def _with_encoder(flat: Flat) -> Flat:
    """A small model is taken as the head on the encoder."""
    name = flat.get("model.name")
    if name in _HEADS:
        return flat | {"model.name": "sentence", "model.head": name}
    return flat | {"model.name": "sentence"} if name == "transformers" else flat


def _is_tuned(flat: Flat) -> bool:
    return str(flat.get("model.frozen")).lower() in ("false", "no", "off", "0")


def _without_a_heads_pace(stored: Flat) -> Flat:
    """A file that says `frozen: true` has its pace for the head. Its rounds stay if they are few."""
    if "model.frozen" not in stored:
        return stored
    kept = {key: value for key, value in stored.items() if key not in _FINE_TUNING}
    rounds = str(stored.get(_ROUNDS))
    return kept | ({_ROUNDS: rounds} if rounds.isdecimal() and int(rounds) < _FINE_TUNING[_ROUNDS] else {})
