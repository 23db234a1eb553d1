"""A bare PyTorch loop over the pooled rows. A "round" is as many images as a federation's, shared among the ranks."""

import os

import torch
from peer import Peer

peer, rank = Peer(), int(os.environ["RANK"])
work, optimizer = peer.work, peer.optimizer()
if peer.options.compile:
    peer.network.compile()
images = work.sites_per_round * work.rows * work.epochs // peer.options.processes
pixels = peer.inputs.movedim(1, -1)
for _ in range(work.rounds):
    for rows in torch.randint(len(pixels), (images,), device=peer.device).split(work.batch_size):
        peer.step(optimizer, pixels.index_select(0, rows).movedim(-1, 1), peer.labels[rows])
    peer.end_round(rank)
