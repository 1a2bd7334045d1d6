import ast
from importlib import machinery, metadata, resources

import pytest

import clicklogit


def test_every_compiled_module_comes_with_its_stub():
    package = resources.files("clicklogit")
    names = {file.name for file in (package / "_kernels").iterdir()}
    compiled = {name for name in names if name.endswith(tuple(machinery.EXTENSION_SUFFIXES))}
    assert compiled
    assert {name.split(".")[0] + ".pyi" for name in compiled} <= names
    assert (package / "py.typed").is_file()


def test_the_wheel_holds_no_bytecode_and_no_kernel_sources():
    # pip records the bytecode that it compiles too, but with no hash.
    installed = metadata.distributions(name="clicklogit")
    shipped = [file for each in installed for file in each.files or () if file.hash]
    if not any(file.locate() == resources.files("clicklogit") / "py.typed" for file in shipped):
        pytest.skip("the package was not installed from a wheel")
    assert not {file.suffix for file in shipped} & {".pyc", ".pyx", ".pxd", ".h"}


def test_a_type_checker_sees_every_top_level_name_as_it_runs():
    source = ast.parse((resources.files("clicklogit") / "__init__.py").read_text("utf-8"))
    declared = next(node for node in source.body if isinstance(node, ast.If)).body
    assert sorted(name.asname for node in declared for name in node.names) == dir(clicklogit)
    names = {"__package__": "clicklogit"}
    exec(compile(ast.Module(declared, []), "declared", "exec"), names)
    assert all(names[name] is getattr(clicklogit, name) for name in dir(clicklogit))
