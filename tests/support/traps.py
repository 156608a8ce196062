"""An object whose pickle shows whether it was ever loaded."""

import os


class Trap:
    def __reduce__(self):
        return os.mkdir, (os.path.abspath("sprung"),)

    @staticmethod
    def sprung():
        return os.path.exists("sprung")
