"""A site's last visit: it keeps the model, writes its list and its pages, and answers with a few totals."""

import torch
from flwr.app import RecordDict

from client.report.page import write_site_report
from client.report.scoring import gain_over_alone, score_site
from client.review.label_issues import rank_labels, write_label_issues
from client.trainers import TRAINERS
from client.visit import Visit
from common.data.reading import Reading
from common.errors import printable
from common.models.saved_model import SavedModel
from common.protocol.messages import EARLY_WEIGHTS, SCALING, TALLY, WEIGHTS, pack, tensors_in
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
    outputs = trainer.shared_logits(visit)
    if early := tensors_in(visit.content, EARLY_WEIGHTS):
        visit.classifier.network.load_state_dict(early)
    ranking, warnings = rank_labels(site, trainer.judge(visit)), _warnings(visit)
    write_label_issues(site, ranking, warnings)
    positive = int(visit.values.get("positive") != 0) if len(site.classes) == 2 else None
    card, tally = score_site(visit, outputs, positive)
    estimate = {"flagged": int(ranking.flagged.sum()), "wrong_share": ranking.wrong_share}
    findings = {
        "site": site.name,
        "method": visit.job.method.name,
        "rounds": visit.envelope.round,
        "rows": len(site.data.ids),
        **estimate,
        "warnings": warnings,
        "positive_class": None if positive is None else site.classes[positive],
        "unseen": outputs.unseen,
        "scores": card,
        "alone": gain_over_alone(visit, outputs, positive, trainer.alone_logits),
    }
    write_site_report(site.out, findings)
    review = site.data.review
    counts = {"corrected": review.corrected, "confirmed": review.confirmed, "excluded": review.excluded}
    arrays = {name: torch.from_numpy(each).int() for name, each in tally._asdict().items()}
    values = estimate | counts | {"skipped": len(review.skipped), "unseen": outputs.unseen}
    return pack(values, **({TALLY: arrays} if tally.rows >= FEWEST_ROWS else {}))


def _warnings(visit: Visit) -> list[str]:
    """The server's text is not trusted: it goes to a terminal and into pages."""
    lines = str(visit.values.get("warnings", "")).split("\n", _MOST_WARNINGS)[:_MOST_WARNINGS]
    return [printable(line, _LONGEST_WARNING) for line in lines if line]
