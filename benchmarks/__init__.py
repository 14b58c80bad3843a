"""One harness that measures our agents and their peers in the same way."""
