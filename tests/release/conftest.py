from tests.release.support import stub_programs  # noqa: F401
