"""Models at work: scoring, exports, the service and monitoring."""
