bench_sources = files('cli/bench/engines.c', 'cli/bench/rivals.c', 'cli/bench/run.c')
cli_sources = files(
  'cli/bench.c', 'cli/cli.c', 'cli/detach.c', 'cli/evidence.c', 'cli/evidence_check.c',
  'cli/evidence_extract.c', 'cli/file.c', 'cli/file_proof.c',
  'cli/file_report.c', 'cli/file_sign.c', 'cli/file_verify.c',
  'cli/fleet.c', 'cli/fleet_enroll.c', 'cli/fleet_list.c',
  'cli/fleet_provision.c', 'cli/fleet_revoke.c', 'cli/guard.c', 'cli/key.c', 'cli/keygen.c', 'cli/keys.c',
  'cli/labels.c',
  'cli/listener.c', 'cli/live.c', 'cli/log.c', 'cli/log_append.c', 'cli/log_verify.c', 'cli/main.c',
  'cli/oracle.c', 'cli/oracle_export.c', 'cli/plan.c', 'cli/playback.c', 'cli/recv.c',
  'cli/recv_flow.c', 'cli/recv_sensors.c', 'cli/send.c', 'cli/sign.c', 'cli/signing.c',
  'cli/sniffer.c', 'cli/spool.c', 'cli/status.c', 'cli/survey.c', 'cli/verify.c', 'cli/verifying.c',
)
castsign_cli = executable('castsign', cli_sources, bench_sources, install: true,
                          include_directories: include_directories('..'),
                          dependencies: [castsign, daemon_shared])

executable('demo-progressive', 'demos/progressive.c', dependencies: castsign,
           build_by_default: false)
