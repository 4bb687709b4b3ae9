cmocka = dependency('cmocka', required: false, disabler: true)
unit_support = run_command('sh', '-c', 'find unit -name "*.c" ! -name "test_*"', check: true).stdout().split()
foreach source : run_command('sh', '-c', 'find unit -name "test_*.c" | sort', check: true).stdout().split()
  name = fs.stem(source)
  test(name, executable(name, source, unit_support, dependencies: [castsign, cmocka], build_by_default: false),
       env: {'CASTSIGN_GOLDEN': meson.current_source_dir() / 'golden'}, timeout: 300)
endforeach
foreach folder : ['bench', 'fuzz']
  if fs.exists(folder / 'meson.build')
    subdir(folder)
  endif
endforeach
