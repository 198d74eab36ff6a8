"""The RPC handlers, independent of the transport."""
