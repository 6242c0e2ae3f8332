"""The grower's page."""
