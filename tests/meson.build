cmocka = dependency('cmocka', required: false, disabler: true)
unit_support = static_library('unit_support', 'unit/support.c', 'unit/wire_rig.c',
                              include_directories: includes, dependencies: cmocka,
                              build_by_default: false)

unit_tests = [
  'carriers', 'check', 'ed25519', 'effs', 'frame', 'hases', 'hash', 'keyfile', 'lease', 'log_core',
  'log_writer', 'mtss_family', 'mv', 'oracle_client', 'order', 'provisional', 'replay', 'scalar',
  'scheme_golden', 'secrets_hases', 'secrets_log', 'secrets_schemes', 'seed_tree', 'sensor_serial',
  'sensor_store', 'simulation', 'state', 'text', 'tree', 'uov',
]
foreach name : unit_tests
  program = executable('test_' + name, 'unit/test_@0@.c'.format(name), link_with: unit_support,
                       dependencies: [castsign, cmocka], build_by_default: false)
  test(name, program, env: {'CASTSIGN_GOLDEN': meson.current_source_dir() / 'golden'}, timeout: 300)
endforeach

if get_option('programs')
  subdir('bench')
  subdir('fuzz')
endif
