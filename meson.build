project(
  'clicklogit', 'c', 'cython',
  meson_version: '>=1.6',
  default_options: ['buildtype=release', 'c_std=c11'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')

add_project_arguments(
  '-Xlanguage_level=3,boundscheck=False,wraparound=False,cdivision=True,initializedcheck=False',
  language: 'cython',
)
# No fused multiply-add, so that every vector width rounds alike. Models still differ by about 1e-9
# between processors, since the C library and NumPy choose their own code for exp, log and pow.
add_project_arguments(
  cc.get_supported_arguments('-ffp-contract=off', '-fno-math-errno', '-fno-trapping-math'),
  language: 'c',
)

# Every .pyx is a module. What they are compiled from, and any __pycache__, stays out of the wheel.
list_files = '''
import os, pathlib, sys
os.chdir(os.environ["MESON_SOURCE_ROOT"])
for pattern in sys.argv[1:]:
    print(*sorted(path.as_posix() for path in pathlib.Path("src").rglob(pattern)))
'''
fs = import('fs')
foreach source : run_command(py, '-c', list_files, '*.pyx', check: true).stdout().split()
  py.extension_module(
    fs.stem(source), source,
    include_directories: 'src/clicklogit/_kernels',
    dependencies: cc.find_library('m', required: false),
    limited_api: '3.11',
    subdir: 'clicklogit/_kernels',
    install: true,
  )
endforeach
installed = run_command(py, '-c', list_files, '*.py', '*.pyi', 'py.typed', check: true)
foreach source : installed.stdout().split()
  py.install_sources(source, subdir: fs.relative_to(fs.parent(source), 'src'))
endforeach
