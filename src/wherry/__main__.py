"""`python -m wherry`"""

from wherry.cli import main

raise SystemExit(main())
