"""Whether a site takes part. It asks for every request, since a server could change its settings between two."""

from client.privacy.disclosure import describe_job
from client.privacy.ledger import Ledger
from client.privacy.terms import Terms
from client.refusal import Refusal
from client.site import Site, Staff
from common.errors import printable, short_list
from common.privacy.masks import FEWEST_SITES, MOST_SITES
from common.work import progress_logger


def check_policy(site: Site, terms: Terms) -> None:
    policy, privacy = site.policy, terms.job.privacy
    if len(site.with_audit_aside.rows) < site.min_rows:
        raise _declined("has fewer rows than its policy.min_rows")
    if policy.secure_sums and not privacy.secure_sums:
        raise _declined("takes only jobs with privacy.secure_sums=true (policy.secure_sums)")
    if policy.max_epsilon is None:
        return
    if privacy.epsilon is None:
        raise _declined("takes only jobs with privacy.epsilon (policy.max_epsilon)")
    if privacy.delta > policy.max_delta:
        raise _declined(f"takes only jobs with a privacy.delta of {policy.max_delta:g} at most (policy.max_delta)")
    if privacy.epsilon > (left := policy.max_epsilon - Ledger(site).epsilon_of_others(terms)) + 1e-9:
        raise _declined(
            f"has ε = {max(0, left):g} left of its policy.max_epsilon={policy.max_epsilon:g}, and the job asks for "
            f"{privacy.epsilon:g}"
        )


def consent(site: Site, terms: Terms) -> None:
    """Before the first figure of a job leaves: tell the staff, ask them if need be, and note the job in the ledger."""
    privacy = terms.job.privacy
    if privacy.has_cohort:
        _check_cohort(site, terms)
    if not (site.staff or privacy.has_cohort):
        return
    ledger = Ledger(site)
    is_approved = site.staff is not None and _tell_staff(site, site.staff, terms, ledger)
    if terms.key not in ledger.jobs:
        ledger.begin(terms, site.fingerprint)
    if is_approved:
        ledger.jobs[terms.key]["approved"].append(terms.code)
        ledger.save()


def _tell_staff(site: Site, staff: Staff, terms: Terms, ledger: Ledger) -> bool:
    """Return whether they were asked just now, and approved."""
    entry = ledger.jobs.get(terms.key)
    change, text = (
        "" if entry else _change_of_cohort(ledger, terms),
        describe_job(site, terms, ledger.epsilon_of_others(terms)),
    )
    must_ask = bool(change) or (site.policy.approve and not (entry and terms.code in entry["approved"]))
    if must_ask and not staff.approves(f"{text}\n{change}".strip(), terms.code):
        raise Refusal(
            "its staff have not approved the job" + ", whose cohort has changed" * bool(change),
            "The job is not approved, so the site sends none of its data. To approve it, run the same command in a "
            f"terminal, or add --approve {terms.code}.",
        )
    if not must_ask and text not in staff.shown:
        progress_logger.info("%s", text)
    staff.shown.add(text)
    return must_ask


def _check_cohort(site: Site, terms: Terms) -> None:
    keys = terms.cohort.keys
    if site.name not in keys:
        raise Refusal("it is not in the cohort")
    if terms.job.privacy.secure_sums and not FEWEST_SITES <= len(set(keys.values())) == len(keys) <= MOST_SITES:
        raise Refusal(f"secure sums need {FEWEST_SITES} to {MOST_SITES} sites, each with a key of its own")


def _change_of_cohort(ledger: Ledger, terms: Terms) -> str:
    earlier, privacy = ledger.exact_cohorts(), terms.job.privacy
    if not privacy.secure_sums or privacy.epsilon or not earlier or terms.sites in earlier:
        return ""
    changed = short_list(map(printable, sorted({*earlier[-1]} ^ {*terms.sites})), MOST_SITES)
    return (
        f"The cohort differs from an earlier job's by: {changed}. The difference between the two jobs' totals gives "
        "away the sums of those sites."
    )


def _declined(reason: str) -> Refusal:
    return Refusal(
        f"it {reason}", f"This site does not take part, as it {reason}. Ask the coordinator for another job."
    )
