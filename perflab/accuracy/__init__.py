"""Whether outputs agree, with the reason and the place. Nothing else in perflab says so."""
