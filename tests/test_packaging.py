from importlib import machinery, resources


def test_every_compiled_module_comes_with_its_stub():
    package = resources.files("clicklogit")
    names = {file.name for file in (package / "_kernels").iterdir()}
    compiled = {name for name in names if name.endswith(tuple(machinery.EXTENSION_SUFFIXES))}
    assert compiled
    assert {name.split(".")[0] + ".pyi" for name in compiled} <= names
    assert (package / "py.typed").is_file()
