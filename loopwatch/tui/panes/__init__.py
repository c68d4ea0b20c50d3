"""The dashboard's panes. Each draws one side of what the person is looking at."""
