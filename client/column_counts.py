"""A site's part in the survey of a table's columns."""

import numpy as np
import torch
from flwr.app import RecordDict

from client.site import Site
from common.kinds.table.histograms import count_between
from common.protocol.messages import ARRAYS, pack, tensors_in


def count_columns(site: Site, request: RecordDict) -> RecordDict:
    """For each of a column's edges, count the training rows from there to the next. The last has none."""
    asked, rows = tensors_in(request, ARRAYS), site.rows
    edges = np.split(asked["edges"].numpy(), asked["ends"].numpy()[:-1])
    counts = [np.r_[count_between(rows.column(place), own), 0] for place, own in enumerate(edges)]
    return pack(arrays={"counts": torch.from_numpy(np.concatenate(counts))})
