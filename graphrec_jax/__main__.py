"""`python -m graphrec_jax`: the same as the `graphrec` command."""

from graphrec_jax.cli.main import main

raise SystemExit(main())
