"""Moved to engines/failures.py."""

from evalcore.engines.failures import FailedRequest, TellsFailedRequests, failed_request_of, retry_after

__all__ = ["FailedRequest", "TellsFailedRequests", "failed_request_of", "retry_after"]
