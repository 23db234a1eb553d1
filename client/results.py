"""A site's last visit: it keeps the model, writes its list and its pages, and answers with a few totals."""

import torch
from flwr.app import ConfigRecord, RecordDict

from client.report.page import write_site_report
from client.report.scoring import gain_over_alone, score_site, shared_outputs
from client.review.audit import audit_sums
from client.review.label_issues import rank_labels, write_label_issues
from client.review.queues import next_rows
from client.review.refit import forget
from client.review.refitted import Refitted
from client.trainers import TRAINERS
from client.visit import Visit
from common.data.reading import Reading
from common.errors import printable
from common.models.saved_model import SavedModel
from common.noise import audit
from common.protocol.messages import AUDIT, EARLY_WEIGHTS, REFIT, SCALING, TALLY, WEIGHTS, pack, tensors_in
from common.refit.result import Refit
from common.scores.tally import FEWEST_ROWS

_MOST_WARNINGS, _LONGEST_WARNING = 20, 1_000


def write_site_results(visit: Visit) -> RecordDict:
    site, trainer = visit.site, TRAINERS[visit.job.method.name]
    if site.keeps_model:
        scaling, weights = (tensors_in(visit.content, group) for group in (SCALING, WEIGHTS))
        model = SavedModel(
            visit.job.model,
            site.classes,
            site.encoding,
            scaling,
            weights,
            site.frozen_weights,
            Reading.of(site.data_settings),
        )
        model.save(site.out / "model")
    forget(site)
    refit, review = Refit.of(tensors_in(visit.content, REFIT)), site.data.review
    refitted = Refitted(visit, refit) if refit else None
    outputs, sums = shared_outputs(visit) if refit else trainer.shared_logits(visit), audit_sums(visit, refitted)
    audited = audit.figures(sums, review.corrected) if sums else None
    if judge := tensors_in(visit.content, EARLY_WEIGHTS) or (refitted and refitted.weights_before()):
        visit.classifier.network.load_state_dict(judge)
    judgement = refitted.informed(trainer.judge(visit), trainer.judging_logits) if refitted else trainer.judge(visit)
    ranking, warnings = rank_labels(site, judgement, audited), _warnings(visit)
    write_label_issues(site, ranking, next_rows(visit, ranking.sureness), warnings, audited)
    positive = int(visit.values.get("positive") != 0) if len(site.classes) == 2 else None
    card, tally = score_site(visit, outputs, positive)
    estimate = {"flagged": int(ranking.flagged.sum()), "wrong_share": ranking.wrong_share}
    counts = {"corrected": review.corrected, "confirmed": review.confirmed, "excluded": review.excluded}
    is_refitted = refit is not None and refit.includes(site.name)
    chances = judgement.informed_chances if is_refitted and review.corrected else None
    left = {} if chances is None else {"expected_left": round(float((1 - chances)[~site.data.reviewed].sum()))}
    refit_rows = {"refit_rows": len(site.sample.trusted) if is_refitted else 0}
    findings = {
        "site": site.name,
        "method": visit.job.method.name,
        "rounds": visit.envelope.round,
        "rows": len(site.data.ids),
        **estimate,
        "audit": audited,
        "reviews": counts | refit_rows | left if review.decisions else None,
        "warnings": warnings,
        "positive_class": None if positive is None else site.classes[positive],
        "unseen": outputs.unseen,
        "scores": card,
        "alone": gain_over_alone(visit, outputs, positive, trainer.alone_logits),
    }
    write_site_report(site.out, findings)
    arrays = {name: torch.from_numpy(each).int() for name, each in tally._asdict().items()}
    values = estimate | counts | left | {"skipped": len(review.skipped), "unseen": outputs.unseen}
    reply = pack(values, **({TALLY: arrays} if tally.rows >= FEWEST_ROWS else {}))
    if sums:
        reply[AUDIT] = ConfigRecord(sums._asdict())
    return reply


def _warnings(visit: Visit) -> list[str]:
    """The server's text is not trusted: it goes to a terminal and into pages."""
    lines = str(visit.values.get("warnings", "")).split("\n", _MOST_WARNINGS)[:_MOST_WARNINGS]
    return [printable(line, _LONGEST_WARNING) for line in lines if line]
