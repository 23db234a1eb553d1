"""What a job would take out of a site, for its staff to read. docs/privacy.md has the whole list."""

import json

from client.privacy.terms import Terms
from client.site import Site
from common.errors import count, printable, short_list
from common.privacy.guarantee import Guarantee, guarantee_lines, guarantee_of
from common.privacy.masks import MOST_SITES, fingerprint

_SOLVED = "fedlnl_linear"


def site_guarantee(site: Site, terms: Terms) -> Guarantee:
    return guarantee_of(terms.job.privacy, len(terms.sites), bool(site.data_settings.group), site.policy.shares_noise)


def describe_job(site: Site, terms: Terms, earlier_epsilon: float) -> str:
    job, privacy = terms.job, terms.job.privacy
    model = job.model.backbone or job.model.name
    lines = [f"The job: {job.method.name} with the model {model}, for {count(job.rounds, 'round')}."]
    lines += [f"  The method's settings: {json.dumps(job.method.options)}"] * bool(job.method.options)
    lines += [f"  The sites: {short_list(terms.sites, MOST_SITES)}."] * bool(terms.sites)
    if privacy.secure_sums:
        lines.append(f"  Their keys' fingerprint, which every site must show alike: {fingerprint(terms.cohort.keys)}")
    lines.append(f"What leaves this site{', masked' * privacy.secure_sums}:")
    lines += [f"  - {item}" for item in _leaving(terms)]
    lines += guarantee_lines(site_guarantee(site, terms))
    lines += [f"Earlier jobs here have spent ε = {earlier_epsilon:g}."] * bool(earlier_epsilon)
    if (cap := site.policy.max_epsilon) and privacy.epsilon:
        left = max(cap - earlier_epsilon - privacy.epsilon, 0)
        lines.append(f"This site allows ε = {cap:g} over all jobs. After this one, {round(left, 9):g} is left.")
    return "\n".join(printable(line, 7_000) for line in lines)


def _leaving(terms: Terms) -> list[str]:
    privacy, is_solved = terms.job.privacy, terms.job.method.name == _SOLVED
    if privacy.epsilon:
        training = "sums of the features by class, and of their products" if is_solved else "the weights, each round"
        return [f"with noise: {each}" for each in ("the number of rows", "the features' sizes and means", training)]
    exposure = "which can give away a row that is alone in some feature" + " among all sites" * privacy.secure_sums
    return [
        "the number of rows, each feature's count, mean and spread, and a histogram of each number column",
        f"each round, exact sums over the rows, {exposure}" if is_solved else "each round, the trained weights",
        "counts of labels against predictions, and how many labels are suspect",
        "if labels were reviewed, the audit's totals, and sums over the reviewed rows",
    ]
