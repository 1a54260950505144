"""Running Countersign: the web server, probes, metrics, logs and moving the database."""
