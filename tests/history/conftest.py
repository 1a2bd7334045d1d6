import pytest

import clicklogit
from clicklogit.datasets import news_feed


@pytest.fixture(scope="session")
def feed():
    """A week to train on, and two more days."""
    return news_feed(40_000, days=9).to_pandas()


@pytest.fixture(scope="session")
def week(feed):
    return feed[feed.time < "2024-03-08"]


@pytest.fixture(scope="session")
def next_day(feed):
    return feed[feed.time.dt.day == 8]


@pytest.fixture(scope="session")
def model(week):
    return clicklogit.train(week, label="click", n_jobs=1)


@pytest.fixture(scope="session")
def plain_model(week):
    return clicklogit.train(week, label="click", history=False, n_jobs=1)
