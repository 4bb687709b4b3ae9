foreach source : run_command('sh', '-c', 'find . -name "bench_*.c" ! -name bench_srtp.c | sort', check: true).stdout().split()
  executable(fs.stem(source), source, build_by_default: false, dependencies: castsign)
endforeach
executable('bench_srtp', 'bench_srtp.c', bench_sources, build_by_default: false,
           include_directories: include_directories('../..'),
           dependencies: [castsign, dependency('libsrtp2', required: false, disabler: true)])
