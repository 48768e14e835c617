"""`python -m martingauge` is the `martingauge` command."""

from martingauge.cli import main

if __name__ == "__main__":
    main()
