"""What the sites' reviews amount to: their audits together, what they changed, and whether more would pay."""

from collections.abc import Mapping
from typing import Any

from flwr.app import RecordDict

from common.errors import short_list
from common.noise import audit
from common.noise.audit import FEWEST_ROWS, AuditSums
from common.protocol.messages import AUDIT, values_in
from common.protocol.statistics import LARGEST, ReplyForm
from common.refit.result import Refit
from server.roster import Member, Roster

Record = dict[str, Any]

_CLEAR_GAIN = 3.0
"""In log-likelihood: twenty to one."""
_ROWS_TO_TELL = 100


def review_totals(member: Member, reply: RecordDict) -> Record:
    """Return what only a site with reviews sends at the end."""
    is_counted = not ReplyForm(counts=("expected_left",)).fault(reply, member.all_rows)
    left = {"expected_left": values_in(reply)["expected_left"]} if is_counted else {}
    return left | {"audit_sums": _audit_in(member, reply)}


def _audit_in(member: Member, reply: RecordDict) -> list[float] | None:
    """Return a site's sums, unless it has sent none that could be true."""
    values = values_in(reply, AUDIT)
    numbers = [values.get(name) for name in AuditSums._fields]
    if not all(type(each) is float and abs(each) <= LARGEST for each in numbers):
        return None
    sums, slack = AuditSums(**{name: values[name] for name in AuditSums._fields}), 1 + 1e-9
    counted = FEWEST_ROWS <= sums.rows <= sums.population == member.all_rows and 0 <= sums.scored <= sums.rows
    bounded = all(0 <= each <= slack * sums.population for each in (sums.wrong, sums.right, abs(sums.gained)))
    spreads = sums.wrong_variance, sums.wrong_spread, sums.gained_variance
    is_sound = min(spreads) >= 0 and sums.right_spread > 0 and (sums.rows < sums.population or not sums.wrong_spread)
    return list(sums) if counted and bounded and is_sound else None


def with_audits(sites: Mapping[str, Record]) -> tuple[Record | None, dict[str, Record]]:
    """Return the federation's audit, and the sites' totals with their figures in place of their sums."""
    sums = {name: AuditSums(*site["audit_sums"]) for name, site in sites.items() if site.get("audit_sums")}
    by_site = {
        name: {key: each for key, each in site.items() if key not in ("audit_sums", "audit_corrected")}
        | {"audit": audit.figures(sums[name], site["corrected"]) if name in sums else None}
        for name, site in sites.items()
    }
    corrected = sum(
        sites[name]["audit_corrected" if "audit_corrected" in sites[name] else "corrected"] for name in sums
    )
    return audit.figures(audit.add_up(sums.values()), corrected) if sums else None, by_site


def review_summary(sites: Mapping[str, Record], audited: Record | None, refit: Refit | None) -> Record | None:
    counts = {
        key: int(sum(site[key] or 0 for site in sites.values())) for key in ("corrected", "confirmed", "excluded")
    }
    if not any(counts.values()):
        return None
    rows, before = int(refit.rows) if refit else 0, refit.accuracy_before if refit else None
    left = [site["expected_left"] for site in sites.values() if "expected_left" in site]
    has_taught = (refit and refit.pattern_gain > _CLEAR_GAIN) or ((audited or {}).get("refit_gain_range") or [0])[0] > 0
    return counts | {
        "refit_rows": rows,
        "expected_left": sum(left) if left else None,
        "accuracy_before_refit": None if before is None or before.isnan() else float(before),
        "more_would_teach": True if has_taught else None if rows < _ROWS_TO_TELL else False,
    }


def review_warnings(roster: Roster, refit: Refit | None, from_earlier_model: bool) -> list[str]:
    members, warnings = sorted(roster.members.items()), []
    unused = [name for name, each in members if each.trusted and not (refit and refit.includes(name))]
    audited = [name for name, each in members if each.set_aside]
    if cohort := roster.cohort:
        unused, audited = ["some sites"] * bool(cohort.trusted and not refit), ["some sites"] * bool(cohort.set_aside)
    if unused:
        warnings.append(
            f"The reviews of {short_list(unused)} did not refit the model. That needs a model that ends in a linear "
            "layer, and the site's answers after the last round. To try again, raise federation.rounds by one."
        )
    if from_earlier_model and audited:
        warnings.append(
            f"The model of train.init_from may have trained on the audited rows of {short_list(audited)}, "
            "which would bias the audit's accuracy. Leave it out to be sure."
        )
    return warnings
