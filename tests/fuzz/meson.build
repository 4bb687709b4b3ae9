# Built by tests/fuzz/run, with clang. Elsewhere they are only compiled, for the linter's sake.
foreach source : run_command('sh', '-c', 'ls fuzz_*.c', check: true).stdout().split()
  name = fs.stem(source)
  needs = [castsign, name == 'fuzz_config' ? daemon_config : []]
  if get_option('c_args').contains('-fsanitize=fuzzer-no-link')
    executable(name, source, dependencies: needs, link_args: '-fsanitize=fuzzer',
               c_args: '-Wno-missing-prototypes', build_by_default: false)
  else
    static_library(name, source, dependencies: needs[0].partial_dependency(includes: true, compile_args: true),
                   include_directories: include_directories('../..'),
                   c_args: '-Wno-missing-prototypes', build_by_default: false)
  endif
endforeach
