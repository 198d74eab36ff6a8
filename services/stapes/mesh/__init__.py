"""Remote stages: the relay, the replica pool, the stage server and the wire format."""
