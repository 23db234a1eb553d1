"""A site's last visit: it keeps the model, writes its list and its pages, and answers with a few totals."""

import numpy as np
import torch
from flwr.app import ConfigRecord, RecordDict

from client.privacy.disclosure import site_guarantee
from client.privacy.terms import Terms
from client.report.page import write_site_report
from client.report.scoring import gain_over_alone, score_site, shared_outputs
from client.review.audit import audit_sums
from client.review.label_issues import rank_labels, write_label_issues
from client.review.queues import next_rows
from client.review.refit import forget
from client.review.refitted import Refitted
from client.trainers import trainer_of
from client.visit import Visit
from common.data.reading import Reading
from common.errors import printable
from common.models.card import ModelCard
from common.models.saved_model import SavedModel
from common.noise import audit
from common.noise.audit import AuditSums
from common.protocol.messages import AUDIT, EARLY_WEIGHTS, REFIT, SCALING, TALLY, WEIGHTS, Tensors, pack, tensors_in
from common.refit.result import Refit
from common.scores.tally import FEWEST_ROWS

_MOST_WARNINGS, _LONGEST_WARNING = 20, 1_000


class _Assessment:
    """The final model's scores at the site, and its view of the labels."""

    def __init__(self, visit: Visit) -> None:
        site, trainer, review = visit.site, trainer_of(visit.job), visit.site.data.review
        refit = Refit.of(tensors_in(visit.content, REFIT))
        refitted = Refitted(visit, refit) if refit else None
        self.outputs = shared_outputs(visit) if refit else trainer.shared_logits(visit)
        self.sums = audit_sums(visit, refitted)
        self.audited = audit.figures(self.sums, review.corrected) if self.sums else None
        if judge := tensors_in(visit.content, EARLY_WEIGHTS) or (refitted and refitted.weights_before()):
            visit.classifier.network.load_state_dict(judge)
        judgement = trainer.judge(visit)
        judgement = refitted.informed(judgement, trainer.judging_logits) if refitted else judgement
        self.ranking = rank_labels(site, judgement, self.audited)
        self.positive = int(visit.values.get("positive") != 0) if len(site.classes) == 2 else None
        self.card, tally = score_site(visit, self.outputs, self.positive)
        self.tally: Tensors = {name: torch.from_numpy(each).int() for name, each in tally._asdict().items()}
        self.shares_tally = tally.rows >= max(FEWEST_ROWS, site.min_rows)
        self.estimate = {"flagged": int(self.ranking.flagged.sum()), "wrong_share": self.ranking.wrong_share}
        self.counts = {"corrected": review.corrected, "confirmed": review.confirmed, "excluded": review.excluded}
        self.refit_rows = len(site.sample.trusted) if refit and refit.includes(site.name) else 0
        chances = judgement.informed_chances if self.refit_rows and review.corrected else None
        self.left = {} if chances is None else {"expected_left": round(float((1 - chances)[~site.data.reviewed].sum()))}
        self.totals = self.estimate | self.counts | self.left | {"skipped": len(review.skipped)}


def closing_sums(visit: Visit) -> RecordDict:
    """The last visit's totals, in a form that adds up over sites. What a site lacks or withholds is zero."""
    found, data = _Assessment(visit), visit.site.data
    is_pooled = found.shares_tally and found.outputs.unseen and bool(data.held_out)
    values = {"expected_left": 0, "expecting": len(found.left), "wrong": found.ranking.wrong_share * len(data.ids)}
    sums = found.sums or AuditSums(*np.zeros(len(AuditSums._fields)).tolist())
    values |= {f"audit_{name}": each for name, each in sums._asdict().items()}
    values["audit_corrected"] = data.review.corrected if found.sums else 0
    values |= {name: each for name, each in found.totals.items() if name != "wrong_share"}
    return pack(values, **{TALLY: {name: each * is_pooled for name, each in found.tally.items()}})


def write_site_results(visit: Visit) -> RecordDict:
    site, review = visit.site, visit.site.data.review
    if site.keeps_model:
        scaling, weights = (tensors_in(visit.content, group) for group in (SCALING, WEIGHTS))
        parts = visit.job.model, site.classes, site.encoding, scaling, weights, site.frozen_weights
        card = ModelCard.model_validate_json(visit.values["card"])
        SavedModel(*parts, Reading.of(site.data_settings), card).save(site.out / "model")
    forget(site)
    found, warnings = _Assessment(visit), _warnings(visit)
    write_label_issues(site, found.ranking, next_rows(visit, found.ranking.sureness), warnings, found.audited)
    findings = {
        "site": site.name,
        "method": visit.job.method.name,
        "rounds": visit.envelope.round,
        "rows": len(site.data.ids),
        **found.estimate,
        "audit": found.audited,
        "reviews": found.counts | {"refit_rows": found.refit_rows} | found.left if review.decisions else None,
        "warnings": warnings,
        "privacy": site_guarantee(site, Terms.of(visit.content)),
        "positive_class": None if found.positive is None else site.classes[found.positive],
        "unseen": found.outputs.unseen,
        "scores": found.card,
        "alone": gain_over_alone(visit, found.outputs, found.positive, trainer_of(visit.job).alone_logits),
    }
    write_site_report(site.out, findings)
    reply = pack(
        found.totals | {"unseen": found.outputs.unseen}, **({TALLY: found.tally} if found.shares_tally else {})
    )
    if found.sums:
        reply[AUDIT] = ConfigRecord(found.sums._asdict())
    return reply


def _warnings(visit: Visit) -> list[str]:
    """The server's text is not trusted: it goes to a terminal and into pages."""
    lines = str(visit.values.get("warnings", "")).split("\n", _MOST_WARNINGS)[:_MOST_WARNINGS]
    return [printable(line, _LONGEST_WARNING) for line in lines if line]
