"""CVnet: a cascade of landmark networks, seven measurements and a dense stager."""
