"""Runs on many machines: Temporal queues them and notices failures, and Postgres holds their journals."""

from patternry.cluster.client import Cluster

__all__ = ["Cluster"]
