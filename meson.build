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

kernels = [
  'scan', 'columns', 'passes', 'penalty', 'shuffle',
  'saga', 'saga_features', 'sgd', 'ftrl',
  'hashing', 'records', 'criteo', 'libsvm',
]
# What the kernels are compiled from stays out of the wheel.
sources = [
  'portable.h', 'portable.pxd', 'rows.pxd', 'classes.pxd', 'link.pxd', 'shrink.pxd',
  'words.h', 'words.pxd', 'arrow_cells.pxd',
  'cell_number.pxd', 'cell_text.pxd', 'cell_time.pxd', 'cell_value.pxd',
]
foreach kernel : kernels
  py.extension_module(
    kernel, 'src/clicklogit/_kernels' / kernel + '.pyx',
    include_directories: 'src/clicklogit/_kernels',
    dependencies: cc.find_library('m', required: false),
    limited_api: '3.11',
    subdir: 'clicklogit/_kernels',
    install: true,
  )
  sources += kernel + '.pyx'
endforeach

not_installed = []
foreach source : sources
  not_installed += '_kernels' / source
endforeach
install_subdir('src/clicklogit', install_dir: py.get_install_dir(), exclude_files: not_installed)
