"""Full-screen pages that open over the dashboard."""
