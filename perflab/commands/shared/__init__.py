"""What several commands have in common: parameters, finding the results that they name, keeping their own."""
