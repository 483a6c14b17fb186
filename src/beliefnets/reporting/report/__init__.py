"""A sweep's ``report.html``, and its tables and figures as files. ``writing`` puts the sections together."""
