project('castsign', 'c', version: '0.1.0', license: 'MIT', meson_version: '>= 1.0',
        default_options: ['c_std=gnu11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
add_project_arguments('-D_GNU_SOURCE', '-DCS_VERSION="@0@"'.format(meson.project_version()),
                      '-Wno-unused-parameter', '-Wshadow', '-Wvla', '-Wformat=2',
                      '-Wstrict-prototypes', '-Wmissing-prototypes', language: 'c')
includes = include_directories('lib', 'lib/include')

if host_machine.system() == 'none'
  subdir('firmware')
  subdir_done()
endif

fs = import('fs')
subdir('lib')
if fs.exists('daemon/meson.build')
  subdir('daemon')
endif
subdir('tools')
if get_option('tests')
  subdir('tests')
endif
if fs.exists('docs/meson.build')
  subdir('docs')
endif
