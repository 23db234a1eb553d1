"""The Flower ClientApp: the same one in every runtime."""

import logging
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
import torch
from flwr.app import ConfigRecord, Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp

from client.results import write_site_results
from client.review import refit
from client.review.label_test import LabelTest
from client.site import Site
from client.state import StateFolder
from client.trainers import TRAINERS
from client.visit import Visit
from common.data.histograms import count_between
from common.devices import MEMORY_REMEDY, choosing_kernels, is_out_of_memory, seeded, using_threads
from common.models.architectures import ARCHITECTURES
from common.models.classifier import Classifier
from common.models.last_layer import NoLastLayer
from common.models.weight_names import weights_digest
from common.plugins import working
from common.protocol import messages
from common.protocol.messages import Envelope, Job, pack, tensors_in, values_in
from common.protocol.statistics import weigh_means
from common.seeds import derive_seed

logger = logging.getLogger("fedlnl.site")

Handler = Callable[[Site, RecordDict], RecordDict]
_SITE_FAILED = 2  # Flower's code for an exception in a ClientApp

_reused_classifier = lru_cache(maxsize=1)(Classifier)


class Refusal(Exception):
    """A request that the site will not serve. Its text goes to the server, so it says nothing about the data."""


def build_client_app(find_site: Callable[[Context], Site]) -> ClientApp:
    """`find_site` returns the site that a node stands for."""

    def serving(handler: Handler) -> Callable[[Message, Context], Message]:
        return lambda message, context: _answer(message, partial(find_site, context), handler)

    app = ClientApp()
    app.query("hello")(serving(_hello))
    app.query("column_counts")(serving(_count_columns))
    app.train()(serving(partial(_run_step, "train")))
    app.evaluate()(serving(_evaluate))
    app.query("label_anchors")(serving(lambda site, request: _label_test(site, request).anchors()))
    app.query("label_evidence")(serving(lambda site, request: _label_test(site, request).evidence()))
    app.query("refit_moments")(serving(_prepare_refit))
    app.query("refit_label_model")(serving(refit.label_model_sums))
    app.query("refit_last_layer")(serving(refit.last_layer_sums))
    app.query("finish")(serving(lambda site, request: write_site_results(_open_visit(site, request))))
    for step in {step for trainer in working(TRAINERS) for step in trainer.steps}:
        app.query(step)(serving(partial(_run_step, step)))
    return app


def _answer(message: Message, find_site: Callable[[], Site], handler: Handler) -> Message:
    try:
        site = find_site()
        if told := values_in(message.content, messages.SET_ASIDE):
            site = site.with_reviews_withheld if told.get("reviews") else site.with_audit_aside
        with using_threads(site.threads):
            content = handler(site, message.content)
        if weighting := values_in(message.content, messages.WEIGHTING):
            weigh_means(content, weighting["means"], weighting["rows"])
        content[messages.ENVELOPE] = ConfigRecord(values_in(message.content, messages.ENVELOPE))
        return Message(content, reply_to=message)
    except Refusal as refusal:
        reason = str(refusal)
    except Exception as error:
        # An exception's text can quote rows or file names, so only its type leaves the site.
        logger.exception("The site could not answer a %s message: %r", message.metadata.message_type, error)
        reason = f"it failed with {type(error).__name__}; the site's own log has the details"
        if is_out_of_memory(error):
            reason = f"{messages.OUT_OF_MEMORY}; {MEMORY_REMEDY}"
    return Message(Error(_SITE_FAILED, reason), reply_to=message)


def _hello(site: Site, request: RecordDict) -> RecordDict:
    values = {
        "name": site.name,
        "protocol": messages.PROTOCOL_VERSION,
        "version": messages.PACKAGE_VERSION,
        "classes": messages.hash_classes(site.classes),
        "fingerprint": site.data.raw.fingerprint(),
        "encoding": site.encoding.digest(),
        "frozen_weights": weights_digest(site.frozen_weights),
        "rows": len(site.rows),
        "held_out": site.data.held_out,
    }
    if site.data.review.decisions:
        sample = site.sample
        values |= {"reviews": sample.fingerprint(), "set_aside": len(sample.aside), "trusted": len(sample.trusted)}
    return pack(values, arrays=site.feature_sums())


def _count_columns(site: Site, request: RecordDict) -> RecordDict:
    """For each of a column's edges, count the training rows from there to the next. The last has none."""
    asked = tensors_in(request, messages.ARRAYS)
    edges = np.split(asked["edges"].numpy(), asked["ends"].numpy()[:-1])
    counts = [np.r_[count_between(site.rows.column(place), own), 0] for place, own in enumerate(edges)]
    return pack(arrays={"counts": torch.from_numpy(np.concatenate(counts))})


def _open_visit(site: Site, request: RecordDict) -> Visit:
    header = values_in(request, messages.ENVELOPE)
    if header.get("protocol") != messages.PROTOCOL_VERSION:
        raise Refusal(
            messages.protocol_mismatch(messages.PACKAGE_VERSION, messages.PROTOCOL_VERSION, header.get("protocol"))
        )
    envelope = Envelope(**header)
    job = Job.model_validate_json(values_in(request, messages.JOB)["json"])
    if job.method.name not in TRAINERS:
        raise Refusal("the method is not installed there")
    if job.model.name not in ARCHITECTURES and not site.encoding.backbone:
        raise Refusal("the model is not installed there")
    classifier = _reused_classifier(job.model, site.encoding, len(site.classes), site.device, job.precision)
    classifier.load(tensors_in(request, messages.WEIGHTS), tensors_in(request, messages.SCALING))
    state = StateFolder(site.state_folder, envelope).load()
    return Visit(site, job, envelope, request, values_in(request), classifier, state)


def _run_step(step: str, site: Site, request: RecordDict) -> RecordDict:
    visit = _open_visit(site, request)
    trainer = TRAINERS[visit.job.method.name]
    if step not in ("train", *trainer.steps):
        raise Refusal("the method has no such step")
    seed = derive_seed(visit.job.seed, "visit", *visit.place)
    with seeded(seed, site.device), choosing_kernels(visit.job.precision):
        reply: RecordDict = getattr(trainer(visit), step)()
    if visit.state:
        StateFolder(site.state_folder, visit.envelope).save(visit.state)
        reply[messages.VALUES] = ConfigRecord(values_in(reply) | {messages.KEEPS_STATE: True})
    return reply


def _evaluate(site: Site, request: RecordDict) -> RecordDict:
    confusion = _open_visit(site, request).classifier.confusion(site.data.holdout)
    return pack(arrays={"confusion": torch.from_numpy(confusion)})


def _prepare_refit(site: Site, request: RecordDict) -> RecordDict:
    visit = _open_visit(site, request)
    try:
        return refit.prepare(visit, TRAINERS[visit.job.method.name].judging_logits)
    except NoLastLayer:
        raise Refusal("the model does not end in a linear layer") from None


def _label_test(site: Site, request: RecordDict) -> LabelTest:
    visit = _open_visit(site, request)
    return LabelTest(visit, TRAINERS[visit.job.method.name].judging_logits)
