"""A site's audit: its random sample of reviewed rows, as totals."""

import math

import numpy as np
import torch

from client.review.refitted import Refitted
from client.visit import Visit
from common.noise.audit import AuditSums, site_sums
from common.noise.doubts import label_doubts

_MOST_ROWS_COMPARED, _MOST_FEATURES = 10_000, 2_048


def audit_sums(visit: Visit, refitted: Refitted | None) -> AuditSums | None:
    """Call this while the visit holds the final model."""
    data, sample = visit.site.data, visit.site.sample
    if not len(audited := sample.audited):
        return None
    # A server of an earlier release has had the site train on them.
    scoring = sample.scoring if data.set_aside == len(sample.aside) else audited[:0]
    after = before = np.zeros(0, int)
    if refitted and len(scoring):
        after, before = refitted.predictions(scoring)
    elif len(scoring):
        after = before = visit.classifier.scan(data.rows[scoring], lambda logits, _: [logits.argmax(1)])[0].numpy()
    wrong, true = (data.raw.labels != data.labels_before_review)[audited].astype(float), data.raw.labels[scoring]
    doubts = _doubts(visit, sample.order[: max(_MOST_ROWS_COMPARED, 2 * len(audited))])
    return site_sums(len(data.ids), wrong, doubts, after == true, before == true)


def _doubts(visit: Visit, rows: np.ndarray) -> np.ndarray:
    """The model's own doubts would bias the share: it has trained on the other rows, and not on the audited ones."""
    site, preprocess = visit.site, visit.classifier.preprocess
    if math.prod(preprocess.shape) > _MOST_FEATURES or (site.encoding.backbone and not site.encoding.frozen):
        return np.zeros(len(rows))
    blocks = (torch.from_numpy(block.inputs).to(site.device) for block in site.data.rows[rows].blocks())
    features = torch.cat([preprocess(block).flatten(1).cpu() for block in blocks])
    return label_doubts(features, torch.from_numpy(site.data.labels_before_review[rows]).long(), len(site.classes))
