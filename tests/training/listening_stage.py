"""A stage that writes down the addresses at which the launcher and a rank listen."""

import json

import psutil


def listening(process):
    return [link.laddr.ip for link in process.net_connections() if link.status == "LISTEN"]


def run_rank(job, world):
    rank = psutil.Process()
    job.out.write_text(json.dumps([listening(rank.parent()), listening(rank)]))
