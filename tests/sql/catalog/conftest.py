import pytest


@pytest.fixture
def warehouse(tmp_path):
    return tmp_path / "warehouse"


@pytest.fixture
def spark(spark, warehouse):
    spark.conf.set("spark.sql.warehouse.dir", warehouse)
    return spark
