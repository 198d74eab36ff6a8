"""Functions on `stapes.v1` messages that the client and the server share."""
