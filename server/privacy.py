"""What secure sums and differential privacy cover. All else is refused before any work starts."""

from common.errors import InputError, short_list, suggest
from common.privacy.masks import FEWEST_SITES, MOST_SITES
from common.settings import Settings
from server.strategies import PRIVATE_STRATEGIES, STRATEGIES
from server.task import Task

_PERCEPTRONS = ("linear", "splines", "mlp")


def check_privacy(settings: Settings, task: Task) -> None:
    privacy = settings.privacy
    if privacy.has_cohort and settings.federation.max_site_share < 1:
        raise InputError(
            "federation.max_site_share needs each site's size and reply, which the `privacy` settings keep from the "
            "server. Leave it out."
        )
    if privacy.epsilon:
        _check_epsilon(settings, task)
    elif privacy.bounds:
        raise InputError("privacy.bounds is for differential privacy. Add privacy.epsilon, or leave it out.")
    if privacy.secure_sums:
        if STRATEGIES[method := settings.method.name].takes_replies():
            raise InputError(
                f"method={method} needs each site's own reply, so it cannot run with privacy.secure_sums. Use "
                "fedlnl_plus, fedlnl_linear, fedlnl or fedavg."
            )
        _check_cohort_size(len(task.sites))


def _check_cohort_size(sites: int) -> None:
    if not FEWEST_SITES <= sites <= MOST_SITES:
        why = " Of two, each could subtract itself from the total." * (sites < FEWEST_SITES)
        raise InputError(
            f"privacy.secure_sums needs at least {FEWEST_SITES} sites and takes {MOST_SITES} at most, but here are "
            f"{sites:,}.{why} Change the sites, or leave it out."
        )


def _check_epsilon(settings: Settings, task: Task) -> None:
    model, train = settings.model, settings.train
    if settings.method.name not in PRIVATE_STRATEGIES:
        raise InputError(
            f"privacy.epsilon does not cover method={settings.method.name}. Use one of "
            f"{short_list(sorted(PRIVATE_STRATEGIES))}."
        )
    if not (task.encoding.frozen or (model.name in _PERCEPTRONS and not task.encoding.backbone)):
        raise InputError(
            f"privacy.epsilon does not cover training model={model.name}. Use {short_list(_PERCEPTRONS)}, or a "
            "pretrained encoder with model.frozen=true."
        )
    for key, is_set in {"init_from": train.init_from, "augment": train.augment is True}.items():
        if is_set:
            raise InputError(f"privacy.epsilon does not cover train.{key}. Leave it out.")
    numbers = [each.name for each in task.encoding.columns if each.categories is None and not each.is_date]
    for name in settings.privacy.bounds.keys() - set(numbers):
        hint = suggest(name, numbers) if numbers else "Leave it out."
        raise InputError(f'privacy.bounds.{name}: there is no number column "{name}". {hint}')
