"""What fetching any pretrained encoder takes: its source, its revision, and proof that its weights were loaded."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn

from common.errors import FedLNLError, InputError, count, first_line, short_list
from common.models.weight_names import Encoder, quiet_transformers
from common.settings import ModelSettings


def fetch_transformers(name: str, revision: str, model: ModelSettings) -> tuple[nn.Module, Collection[str]]:
    """Return the network, and the names of the weights that its file lacks."""
    library, source = quiet_transformers(), str(model.path or name)
    options = {"trust_remote_code": False, "revision": revision or "main"}
    if not model.pretrained:
        config = library.AutoConfig.from_pretrained(source, **options)
        return library.AutoModel.from_config(config, trust_remote_code=False).float(), ()
    body, report = library.AutoModel.from_pretrained(source, **options, dtype=torch.float32, output_loading_info=True)
    return body, report["missing_keys"]


def hub_revision(repository: str | None, file: str, model: ModelSettings) -> str:
    """Return the commit from which a file has just been fetched; nothing for a copy on disk."""
    from huggingface_hub import try_to_load_from_cache

    if not repository or model.path or Path(repository).is_dir():
        return ""
    cached = try_to_load_from_cache(repository, file)
    return Path(cached).parent.name if isinstance(cached, str) else ""


def check_loaded(encoder: Encoder, missing: Collection[str], features: Callable[[], Tensor], source: object) -> None:
    """Refuse an encoder whose features depend on weights that its file lacks. The libraries leave those random."""
    if not missing:
        return
    with torch.enable_grad():
        features().sum().backward()
    unused = {name for name, parameter in encoder.body.named_parameters() if parameter.grad is None}
    encoder.zero_grad()
    if needed := sorted(set(missing) - unused):
        raise InputError(
            f"{source} lacks {count(len(needed), 'tensor')} of this encoder's weights, or has other names for them: "
            f"{short_list(needed, 3)}. They would stay random. Check model.path and model.backbone."
        )


@contextmanager
def loading(name: str, path: Path | None) -> Iterator[None]:
    try:
        yield
    except FedLNLError:
        raise
    except Exception as error:  # the hub, the two libraries and the file formats each have their own
        reason = first_line(error)
        if path:
            raise InputError(f'{path} does not hold the weights of "{name}" ({reason}). Check model.path.') from None
        raise InputError(
            f'Could not fetch the backbone "{name}" ({reason}). Check the name and the network, '
            "or point model.path at a copy."
        ) from None
