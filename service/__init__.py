"""The service: HTTP routes, execution, jobs, operations, cache and storage."""
