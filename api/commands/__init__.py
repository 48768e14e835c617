"""One module for each command. Its function is the call that `import martingauge` offers."""
