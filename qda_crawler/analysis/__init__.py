"""Changes, alerts, exports and the report. Nothing here writes to the database."""
