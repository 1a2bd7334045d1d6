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
# No fused multiply-add: every vector width then rounds alike, and gives the same model.
add_project_arguments(
  cc.get_supported_arguments('-ffp-contract=off', '-fno-math-errno', '-fno-trapping-math'),
  language: 'c',
)

kernels = run_command(py, '-c', 'import pathlib; print(*(p.stem for p in sorted(pathlib.Path("src/clicklogit/_kernels").glob("*.pyx"))))', check: true).stdout().split()
sources = []
foreach kernel : kernels
  py.extension_module(
    kernel, 'src/clicklogit/_kernels' / kernel + '.pyx',
    include_directories: 'src/clicklogit/_kernels',
    dependencies: cc.find_library('m', required: false),
    limited_api: '3.11',
    subdir: 'clicklogit/_kernels',
    install: true,
  )
  sources += '_kernels' / kernel + '.pyx'
endforeach

install_subdir('src/clicklogit', install_dir: py.get_install_dir(), exclude_files: sources)
