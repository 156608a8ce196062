import sys

from perflab.core.settings import own_settings

with own_settings():
    from perflab.cli import main

sys.exit(main())
