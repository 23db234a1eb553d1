"""FLRD at a site (Nagalapatti et al., AAAI 2022): train on the rows that a selector picks, and once more on all."""

import math
from dataclasses import replace
from itertools import islice

import torch
from flwr.app import RecordDict
from torch import Tensor

from client.review.label_issues import Judgement
from client.trainers.fedavg import Trainer
from client.trainers.flrd_selector import Selector, SelectorOptions
from client.training import Descent
from client.visit import Visit
from common.protocol.messages import pack, to_record


class FLRDTrainer(Trainer):
    Options = SelectorOptions

    def train(self) -> RecordDict:
        selector, network, received = _rewarded(self.visit), self.classifier.network, self.classifier.weights()
        chosen = selector.choose(self.visit.site.rows)
        selector.save()
        super().fit()
        on_all_rows = to_record(network.state_dict())
        network.load_state_dict(received)
        values = {"rows": len(self.visit.site.rows), "loss": float(self.fit_on(chosen))}
        return pack(values, weights=network.state_dict(), full_weights=on_all_rows, arrays={})

    def fit_on(self, chosen: Tensor) -> Tensor:
        """Take as many steps as on all rows, so that the reward is for the rows and not for the steps."""
        train = self.visit.job.train
        steps = train.epochs * math.ceil(len(self.source.labels) / train.batch_size)
        batches = self.shuffler.endless(self.source.only(torch.nonzero(chosen)[:, 0]))
        return Descent(self.visit).run(islice(batches, steps), self.batch_loss)

    @classmethod
    def judge(cls, visit: Visit) -> Judgement:
        """Rank by relevance. Its scale differs between sites, so the flags and the share come from the verdict."""
        return replace(super().judge(visit), scores=_rewarded(visit).relevance(visit.site.data.rows).numpy())


def _rewarded(visit: Visit) -> Selector:
    selector = Selector(visit)
    if "reward" in visit.values:
        selector.learn(visit.values["reward"], visit.site.rows)
    return selector
