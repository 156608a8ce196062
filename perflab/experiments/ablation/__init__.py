"""`ablate`: what each pass is worth, found by switching it off."""
