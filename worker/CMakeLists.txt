add_subdirectory(model)
add_subdirectory(runtime)

quire_program(quire-worker quire_worker_runtime quire_flags quire_probes)
