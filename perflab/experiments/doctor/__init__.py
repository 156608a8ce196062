"""`doctor`: measuring what in the machine and the environment would slow work down, or spoil a timing."""
