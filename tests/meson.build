cmocka = dependency('cmocka', required: false, disabler: true)
unit_support = static_library('unit_support', 'unit/support.c', 'unit/wire_rig.c',
                              include_directories: includes, dependencies: cmocka,
                              build_by_default: false)

unit_tests = run_command('sh', '-c', 'cd unit; ls test_*.c | sed "s/^test_//; s/.c$//"', check: true).stdout().split()
foreach name : unit_tests
  program = executable('test_' + name, 'unit/test_@0@.c'.format(name), link_with: unit_support,
                       dependencies: [castsign, cmocka], build_by_default: false)
  test(name, program, env: {'CASTSIGN_GOLDEN': meson.current_source_dir() / 'golden'}, timeout: 300)
endforeach

if get_option('programs')
  subdir('bench')
  subdir('fuzz')
endif
