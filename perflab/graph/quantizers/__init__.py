"""Passes that give up precision for speed: one module a quantiser. They register as a third party's would."""
