"""A stage for tests: the train stage, where rank 1 cannot reach its peers' memory."""

import errno
import os
from unittest import mock

from hubwarp.cache import peers
from hubwarp.training import train


def run_rank(job, world):
    original = peers.share_cache.__wrapped__

    def refused(*arguments):
        with (
            mock.patch.object(peers.native, "borrow", side_effect=RuntimeError("no peer access")),
            mock.patch.object(
                os, "open", side_effect=PermissionError(errno.EACCES, "no peer access")
            ),
        ):
            shared = next(original(*arguments))
        yield shared

    if world.rank == 1:
        mock.patch("hubwarp.training.trainer.share_cache", peers.contextmanager(refused)).start()
    train.run_rank(job, world)
