"""Speed and accuracy targets, each beside its peers in the same run. Run them alone: make bench."""
