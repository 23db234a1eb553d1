"""The Flower ClientApp: the same one in every runtime."""

import logging
import weakref
from collections.abc import Callable
from functools import lru_cache, partial

import torch
from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.clientapp import ClientApp

from client import joining
from client.answering import Handler, Witness, answer
from client.privacy.noisy_sums import noisy_count, noisy_sum
from client.privacy.terms import Terms
from client.refusal import Refusal
from client.results import closing_sums, write_site_results
from client.review import refit
from client.review.label_test import LabelTest
from client.site import Site
from client.state import DamagedState, StateFolder
from client.trainers import TRAINERS, trainer_of
from client.visit import Visit
from common.devices import seeded
from common.models.architectures import ARCHITECTURES
from common.models.classifier import Classifier
from common.models.last_layer import NoLastLayer
from common.plugins import working
from common.protocol import messages
from common.protocol.messages import pack, tensors_in, values_in
from common.seeds import derive_seed

logger = logging.getLogger("fedlnl.site")

_reused_classifier = lru_cache(maxsize=1)(Classifier)


def build_client_app(find_site: Callable[[Context], Site], witness: Witness = lambda *_: None) -> ClientApp:
    """`find_site` returns the site that a node stands for."""

    def serving(handler: Handler) -> Callable[[Message, Context], Message]:
        return lambda message, context: answer(message, partial(find_site, context), handler, witness)

    queries: dict[str, Handler] = {
        messages.HELLO: joining.hello,
        messages.CELLS: joining.count_cells,
        messages.CENSUS: joining.census,
        messages.SQUARES: joining.feature_squares,
        messages.COLUMNS: joining.count_columns,
        messages.NOISY_COUNT: lambda site, request: noisy_count(site, Terms.of(request), request),
        messages.NOISY_SUM: lambda site, request: noisy_sum(site, Terms.of(request), request),
        messages.ANCHORS: lambda site, request: _label_test(site, request).anchors(),
        messages.EVIDENCE: lambda site, request: _label_test(site, request).evidence(),
        messages.MOMENTS: _prepare_refit,
        messages.LABEL_MODEL: refit.label_model_sums,
        messages.LAST_LAYER: refit.last_layer_sums,
        messages.CLOSING: lambda site, request: closing_sums(_open_visit(site, request)),
        messages.FINISH: lambda site, request: write_site_results(_open_visit(site, request)),
    }
    app = ClientApp()
    app.train()(serving(partial(_run_step, "train")))
    app.evaluate()(serving(_evaluate))
    for kind, handler in queries.items():
        app.query(kind.removeprefix("query."))(serving(handler))
    for step in {step for trainer in working(TRAINERS) for step in trainer.steps}:
        app.query(step)(serving(partial(_run_step, step)))
    return app


def _open_visit(site: Site, request: RecordDict) -> Visit:
    terms = Terms.of(request)
    job, envelope = terms.job, terms.envelope
    trainer_of(job)
    if job.model.name not in ARCHITECTURES and not site.encoding.backbone:
        raise Refusal("the model is not installed there")
    classifier = _reused_classifier(job.model, site.encoding, len(site.classes), site.device, job.precision)
    weights, scaling = tensors_in(request, messages.WEIGHTS), request.get(messages.SCALING)
    if (
        scaling is not None and classifier.scaled_by and classifier.scaled_by() is scaling
    ):  # a worker gets the same record for a whole run
        classifier.load_weights(weights)
    else:
        classifier.load(weights, tensors_in(request, messages.SCALING))
        classifier.scaled_by = None if scaling is None else weakref.ref(scaling)
    try:
        state = StateFolder(site.state_folder, envelope).load()
    except DamagedState as damaged:
        remedy = f"{damaged} is damaged. Restore it from a copy, or delete it to go on with a changed model"
        raise Refusal(messages.DAMAGED_STATE + ("" if site.staff else f": {remedy}"), f"{remedy}.") from None
    return Visit(site, job, envelope, request, values_in(request), classifier, state)


def _run_step(step: str, site: Site, request: RecordDict) -> RecordDict:
    visit = _open_visit(site, request)
    trainer, folder = trainer_of(visit.job), StateFolder(site.state_folder, visit.envelope)
    if step not in ("train", *trainer.steps):
        raise Refusal("the method has no such step")
    flags = {}
    if missing := folder.missing():
        logger.warning("%s is missing, so %s starts its part of the method afresh", missing, site.name)
        flags[messages.LOST_STATE] = True
    seed = derive_seed(visit.job.seed, "visit", *visit.place)
    with seeded(seed, site.device):
        reply: RecordDict = getattr(trainer(visit), step)()
    if visit.state:
        folder.save(visit.state)
        flags[messages.KEEPS_STATE] = True
    if flags:
        reply[messages.VALUES] = ConfigRecord(values_in(reply) | flags)
    return reply


def _evaluate(site: Site, request: RecordDict) -> RecordDict:
    rows = site.data.holdout if site.shares_scores else site.data.holdout[:0]
    return pack(arrays={"confusion": torch.from_numpy(_open_visit(site, request).classifier.confusion(rows))})


def _prepare_refit(site: Site, request: RecordDict) -> RecordDict:
    visit = _open_visit(site, request)
    try:
        return refit.prepare(visit, trainer_of(visit.job).judging_logits)
    except NoLastLayer:
        raise Refusal("the model does not end in a linear layer") from None


def _label_test(site: Site, request: RecordDict) -> LabelTest:
    visit = _open_visit(site, request)
    return LabelTest(visit, trainer_of(visit.job).judging_logits)
