"""Names for an encoder's weights that outlast the library that builds it.

transformers renames its parameters between versions, but always reads the names under which a model was published. So
those are what we store and send. The first release stored the library's own, which are still read.
"""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor, nn

from common.errors import InputError

Weights = dict[str, Tensor]

_ATTENTION = {"query": "q_proj", "key": "k_proj", "value": "v_proj"}
_DINOV2 = {
    **{f".attention.attention.{name}.": f".attention.{short}." for name, short in _ATTENTION.items()},
    ".attention.output.dense.": ".attention.o_proj.",
}
_PERCEPTRON = {".intermediate.dense.": ".mlp.fc1.", ".output.dense.": ".mlp.fc2."}
_VIT = _DINOV2 | _PERCEPTRON | {"encoder.layer.": "layers."}
_SWIN = {name.replace("attention.attention", "attention.self"): own for name, own in (_DINOV2 | _PERCEPTRON).items()}
_SWIN[".self.relative_position_bias_table"] = ".relative_position_bias.relative_position_bias_table"
_FIRST_RELEASES_NAMES = {"dinov2": _DINOV2, "dinov2_with_registers": _DINOV2, "vit": _VIT, "deit": _VIT, "swin": _SWIN}
"""How transformers 5.27 spells parts of the published names. No later version can be asked for that."""


def weights_digest(weights: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name in sorted(weights):
        digest.update(weights[name].cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


class Encoder(nn.Module):
    """Holds a library's network. It loads weights under any of their names, and gives them back under the same."""

    spec: Any
    companions: Weights = {}
    """What must go wherever the weights do, and is never trained."""

    def __init__(self, body: nn.Module) -> None:
        super().__init__()
        self.body: Any = body
        self._spell: Callable[[Weights], Weights] = self._published
        self.register_load_state_dict_pre_hook(Encoder._take_own_names)

    def prepare(self, rows: Tensor) -> Tensor:
        """Turn stored rows of one size into what `features` takes."""
        raise NotImplementedError

    def features(self, inputs: Tensor) -> Tensor:
        raise NotImplementedError

    def probes(self) -> list[Tensor]:
        """Return a few made-up inputs, each a batch of one. The first and the last differ in any size that may."""
        raise NotImplementedError

    def state_dict(self, *, destination: Any = None, prefix: str = "", keep_vars: bool = False) -> Any:
        if keep_vars:  # PyTorch's exporter, which looks the parameters up by these names
            return super().state_dict(destination=destination, prefix=prefix, keep_vars=True)
        destination = {} if destination is None else destination
        destination.update(_within(f"{prefix}body.", self._spell(self.body.state_dict())))
        return destination

    def spellings(self) -> list[Weights]:
        """Return the weights under their published names, and under each set of names that a run may have stored."""
        published = self._published(own := self.body.state_dict())
        released = {_respell(name, self._released_parts()): tensor for name, tensor in published.items()}
        return [_within("body.", each) for each in (published, own, released)]

    def _published(self, own: Weights) -> Weights:
        if not hasattr(self.body, "save_pretrained"):  # timm's names are the published ones
            return own
        from transformers.core_model_loading import revert_weight_conversion

        # Or the result would depend on the file that the network was loaded from.
        self.body._weight_conversions = None
        return dict(revert_weight_conversion(self.body, own))

    def _released_parts(self) -> Mapping[str, str]:
        return _FIRST_RELEASES_NAMES.get(getattr(getattr(self.body, "config", None), "model_type", ""), {})

    def _take_own_names(self, weights: Weights, prefix: str, *_: Any) -> None:
        start, own = f"{prefix}body.", self.body.state_dict()
        stored = {name.removeprefix(start): weights.pop(name) for name in list(weights) if name.startswith(start)}
        self._spell = dict
        weights.update(_within(start, stored if stored.keys() == own.keys() else self._converted(stored)))

    def _converted(self, stored: Weights) -> Weights:
        """Return weights of other names under the library's own, and remember the way back."""
        published, parts = self._published(self.body.state_dict()), self._released_parts()
        names = {name: each for name in published for each in (_respell(name, parts), name) if each in stored}
        # Tables of indices follow from the configuration, and only some versions store them.
        others = {name: stored[name] for name in stored.keys() - set(names.values())}
        unmatched = [*others.values(), *(tensor for name, tensor in published.items() if name not in names)]
        if any(tensor.is_floating_point() for tensor in unmatched) or not hasattr(self.body, "from_pretrained"):
            raise InputError(
                "The encoder's stored weights do not fit the network that the installed library builds. Restore the "
                "file from a copy, or install the version of transformers or timm that it was saved with."
            )
        self._spell = lambda own: others | {names[n]: each for n, each in self._published(own).items() if n in names}
        published |= {name: stored[each] for name, each in names.items()}
        quiet_transformers()
        return dict(self.body.from_pretrained(None, config=self.body.config, state_dict=published).state_dict())


def quiet_transformers() -> Any:
    """Import the library, which takes seconds, and keep its reports and progress bars off the terminal."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def _within(prefix: str, weights: Weights) -> Weights:
    return {prefix + name: tensor for name, tensor in weights.items()}


def _respell(name: str, parts: Mapping[str, str]) -> str:
    for published, own in parts.items():
        name = name.replace(published, own)
    return name
