from tests.support.package_index import package_index  # noqa: F401
