from tests.compiler.conftest import as_on_a_gpu, emulated  # noqa: F401
