library_dependencies = [
  dependency('libcrypto', version: '>= 3.0'),
  dependency('libssl'),
  dependency('libsodium'),
  dependency('gmp'),
  dependency('jansson'),
  dependency('expat'),
  dependency('libisal'),
  dependency('threads'),
  cc.find_library('m'),
]

library_sources = run_command('sh', '-c', 'find . -name "*.c" ! -path "./core/cpu/portable.c" | sort', check: true).stdout().split()

castsign_static = static_library('castsign', library_sources, include_directories: includes,
                                 dependencies: library_dependencies, pic: true,
                                 gnu_symbol_visibility: 'hidden')
# Our own programs link statically, and may use the internal headers.
castsign = declare_dependency(link_with: castsign_static, include_directories: includes,
                              dependencies: library_dependencies)

castsign_shared = shared_library('castsign', link_whole: castsign_static,
                                 dependencies: library_dependencies,
                                 version: meson.project_version(), soversion: '0', install: true)
install_subdir('include/castsign', install_dir: get_option('includedir'))
import('pkgconfig').generate(libraries: ['-L${libdir}', '-lcastsign'], name: 'castsign',
                             description: 'Source authentication for multicast and UDP flows')
