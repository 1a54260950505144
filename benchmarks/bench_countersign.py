"""Countersign as shipped: approval, eligibility, secret screening, schema check, audit and grant.

`inline`: the caller drives the executor. `celery`: Redis, beat and a default worker run beside it.
`http`: so does the `web` command, and the caller uses the REST API.
"""

import argparse
import os

import django
import harness
import measurements
import services

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mode", choices=["inline", "celery", "http"])
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--rules", type=int, default=0, help="put a policy of so many in force")
    options = parser.parse_args()

    for name in [name for name in os.environ if name.startswith(("COUNTERSIGN_", "CELERY_"))]:
        del os.environ[name]
    os.environ.update(
        DJANGO_SETTINGS_MODULE="portal.settings",
        DATABASE_URL=os.environ[harness.DATABASE],
        SECRET_KEY="for-the-benchmark-only-0123456789-abcdefghijklmnopqrstuvwxyz",
        COUNTERSIGN_WORKFLOWS="bench_workflows",
        COUNTERSIGN_LOG_LEVEL="error",
    )
    if options.mode != "inline":
        os.environ["CELERY_BROKER_URL"] = services.start_redis()
    django.setup()

    import drivers
    import own_measurements

    background = {"celery": drivers.ThroughCelery, "http": drivers.ThroughHttp}.get(options.mode)
    engine = background(options.workers) if background else drivers.Inline()
    if options.rules:
        import policies

        policies.put_in_force(engine, options.rules)
    measurements.serve(engine, *own_measurements.ALL)
