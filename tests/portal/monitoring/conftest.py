import pytest
from prometheus_client.parser import text_string_to_metric_families

TOKEN = "sample-" + "metrics-token-0123"
WITH_TOKEN = {"Authorization": f"Bearer {TOKEN}"}


def gauges(text):
    """Each value by its metric's short name and its labels' sorted values."""
    return {
        (sample.name.removeprefix("countersign_"), *sorted(sample.labels.values())): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


@pytest.fixture
def scrape(client, settings):
    settings.COUNTERSIGN_METRICS_TOKEN = TOKEN
    return lambda: gauges(client.get("/metrics", headers=WITH_TOKEN | {"Host": "pod"}).text)
