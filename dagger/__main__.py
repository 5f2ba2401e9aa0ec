from dagger.cli import main

raise SystemExit(main())
