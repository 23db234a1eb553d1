"""The one way by which anything leaves a site: policy, consent, withholding, the work, weighting and masks."""

import logging
from collections.abc import Callable
from typing import NamedTuple

from flwr.app import ConfigRecord, Error, Message, RecordDict

from client import joining
from client.privacy.budget import Budget
from client.privacy.ledger import Ledger
from client.privacy.masking import as_summand, forget_key
from client.privacy.policy import check_policy, consent
from client.privacy.terms import Terms
from client.privacy.withholding import site_for_job
from client.refusal import Refusal
from client.site import Site
from common.devices import MEMORY_REMEDY, choosing_kernels, is_out_of_memory, using_threads
from common.protocol import messages
from common.protocol.messages import pack, values_in
from common.protocol.statistics import weigh_means

logger = logging.getLogger("fedlnl.site")

Handler = Callable[[Site, RecordDict], RecordDict]
Witness = Callable[[Message, RecordDict | Refusal], None]
"""Sees each request with its answer, before that is sent and without its masks."""

_SITE_FAILED = 2  # Flower's code for an exception in a ClientApp
_NOISY = (messages.NOISY_COUNT, messages.NOISY_SUM, messages.TRAIN)
"""All that a site answers from its data under ε."""


class _Answer(NamedTuple):
    plain: RecordDict
    sent: RecordDict


def answer(message: Message, find_site: Callable[[], Site], handler: Handler, witness: Witness) -> Message:
    kind = message.metadata.message_type
    try:
        site = find_site()
        with using_threads(site.threads):
            plain, sent = _serve(site, kind, message.content, handler)
    except Refusal as error:
        refusal = error
    except Exception as error:
        # An exception's text can quote rows or file names, so only the site's log file gets it.
        logger.exception("The site could not answer a %s message: it failed with %s", kind, type(error).__name__)
        refusal = Refusal(f"it failed with {type(error).__name__}; the site's own log has the details")
        if is_out_of_memory(error):
            refusal = Refusal(f"{messages.OUT_OF_MEMORY}; {MEMORY_REMEDY}")
    else:
        witness(message, plain)
        sent[messages.ENVELOPE] = ConfigRecord(values_in(message.content, messages.ENVELOPE))
        return Message(sent, reply_to=message)
    witness(message, refusal)
    return Message(Error(_SITE_FAILED, str(refusal)), reply_to=message)


def _serve(site: Site, kind: str, request: RecordDict, handler: Handler) -> _Answer:
    if kind == messages.HELLO and values_in(request, messages.ENVELOPE).get("protocol") != messages.PROTOCOL_VERSION:
        return _as_it_is(pack(joining.introduction(site)))  # by which the server tells who has to upgrade
    terms = Terms.of(request)
    privacy = terms.job.privacy
    check_policy(site, terms)
    if kind == messages.HELLO and privacy.has_cohort:
        return _as_it_is(joining.hello_to_cohort(site, terms))
    if privacy.epsilon and kind not in (*_NOISY, messages.FINISH):
        raise Refusal("privacy.epsilon does not cover this question")
    is_last_word = kind == messages.FINISH and privacy.has_cohort
    if not is_last_word:
        consent(site, terms)
    site = site_for_job(site, terms, for_its_own_results=kind == messages.FINISH)
    if not privacy.epsilon and (told := values_in(request, messages.SET_ASIDE)):
        site = site.with_reviews_withheld if told.get("reviews") else site.with_audit_aside
    with choosing_kernels(terms.job.precision):
        reply, share = handler(site, request), 1.0
    if is_last_word:
        return _as_it_is(_last_word(site, terms))
    if weighting := values_in(request, messages.WEIGHTING):
        share = weigh_means(reply, weighting["means"], weighting["rows"])
    return _Answer(reply, as_summand(site, terms, request, reply, share)) if privacy.has_cohort else _as_it_is(reply)


def _as_it_is(reply: RecordDict) -> _Answer:
    return _Answer(reply, reply)


def _last_word(site: Site, terms: Terms) -> RecordDict:
    """In a cohort, a site's own figures stay with it. Once its key is gone, nobody can open what it has sent."""
    forget_key(site, terms)
    if not terms.job.privacy.epsilon or terms.key not in Ledger(site).jobs:
        return pack()
    budget = Budget(site, terms)
    budget.forget_answers()
    return pack({"epsilon": budget.spent()})
