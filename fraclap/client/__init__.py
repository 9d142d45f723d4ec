"""The client methods and the HTTP clients. They know the service only through `api_schemas`."""
