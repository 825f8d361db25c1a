# The `fuzz` preset builds this folder alone. It compiles its own copy of just
# the sources that are fuzzed, to stay quick.

file(GLOB harnesses CONFIGURE_DEPENDS targets/*.cc)

if(NOT QUIRE_FUZZ)
  # Never built: it gives clang-tidy the files' compile commands.
  file(GLOB support CONFIGURE_DEPENDS *.cc)
  add_library(fuzz_lint OBJECT EXCLUDE_FROM_ALL ${harnesses} ${support})
  target_link_libraries(fuzz_lint PRIVATE quire_step_codec)
  target_compile_definitions(fuzz_lint PRIVATE QUIRE_FUZZ_BUILD="")
  return()
endif()

# For the `grammars` target. It is not fuzzed, and a sanitizer would lift its
# limit on memory.
file(GLOB checker_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/common/grammar/*.cc)
foreach(name files grammar/checker/main process/host_limits status text utf8 version)
  list(APPEND checker_sources ${PROJECT_SOURCE_DIR}/common/${name}.cc)
endforeach()
add_executable(quire-grammar ${checker_sources} stand_ins.cc)
target_include_directories(quire-grammar PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(quire-grammar PRIVATE QUIRE_VERSION="${PROJECT_VERSION}")
target_compile_options(quire-grammar PRIVATE -fno-sanitize=all -ffunction-sections)
target_link_options(quire-grammar PRIVATE -fno-sanitize=all LINKER:--gc-sections)
target_link_libraries(quire-grammar PRIVATE absl::statusor absl::strings fmt::fmt llguidance)

# Beside -O0, -O1 takes half as long again to build, and runs several times as fast.
add_compile_options(-O1 -ffunction-sections -fdata-sections -Wno-deprecated-declarations)
# Coverage of the libraries would fill the corpus with JSON's syntax errors.
file(CONFIGURE OUTPUT covered.txt CONTENT "src:*\nfun:*quire*\n")
add_compile_options(-fsanitize=fuzzer-no-link
                    -fsanitize-coverage-allowlist=${CMAKE_CURRENT_BINARY_DIR}/covered.txt)
# These checks would link in every class that is merely named.
add_compile_options(-fno-sanitize=vptr,function)
# ASan cannot see an index that leaves a view and stays in its string.
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=fuzzer LINKER:--gc-sections)

# Only messages: the targets do not link gRPC.
function(fuzz_protocol name)
  add_library(${name} STATIC)
  foreach(file IN LISTS ARGN)
    add_custom_command(
      OUTPUT ${file}.pb.cc ${file}.pb.h
      COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/proto --cpp_out=. ${file}.proto
      DEPENDS ${PROJECT_SOURCE_DIR}/proto/${file}.proto)
    target_sources(${name} PRIVATE ${file}.pb.cc)
  endforeach()
  target_include_directories(${name} SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_options(${name} PRIVATE -w -fno-sanitize=all)
  target_link_libraries(${name} PUBLIC protobuf::libprotobuf)
endfunction()

fuzz_protocol(fuzz_worker_protocol quire/worker_protocol/worker)
fuzz_protocol(fuzz_client_protocol
  grpc/health/v1/health grpc/reflection/v1/reflection quire/rpc/status quire/v1/inference)

# The arguments after `name` are patterns of sources. There are several
# libraries so that one target can be built without the others' sources.
function(fuzzed_library name)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/ OUTPUT_VARIABLE patterns)
  file(GLOB sources CONFIGURE_DEPENDS ${patterns})
  add_library(${name} STATIC ${sources})
  if(NOT name STREQUAL fuzzed)
    target_link_libraries(${name} PUBLIC fuzzed)
    target_precompile_headers(${name} REUSE_FROM fuzzed)
  endif()
endfunction()

fuzzed_library(fuzzed
  common/crypto/digest.cc common/crypto/secret.cc common/process/host_limits.cc
  common/error_details.cc common/escape.cc common/files.cc common/origin.cc common/status.cc
  common/json/*.cc common/step/*.cc common/text.cc common/utf8.cc common/work_meter.cc
  proto/step_codec.cc
  scheduler/api/caller.cc scheduler/api/dialect/errors.cc scheduler/api/dialect/json_writer.cc
  scheduler/api/header_text.cc scheduler/api/lease_meter.cc
  scheduler/api/memory_budget.cc scheduler/api/public_ids.cc
  tests/fuzz/driver.cc tests/fuzz/heap_meter.cc tests/fuzz/stand_ins.cc)
target_include_directories(fuzzed PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(fuzzed PUBLIC QUIRE_FUZZ_BUILD="${PROJECT_BINARY_DIR}")
target_link_libraries(fuzzed PUBLIC
  absl::cord absl::flat_hash_map absl::inlined_vector absl::status absl::statusor absl::strings
  fmt::fmt fuzz_client_protocol fuzz_worker_protocol nlohmann_json::nlohmann_json OpenSSL::Crypto
  PkgConfig::nghttp2 PkgConfig::pcre2 PkgConfig::utf8proc ZLIB::ZLIB)
target_precompile_headers(fuzzed PRIVATE
  <algorithm> <cmath> <filesystem> <functional> <map> <memory> <set> <span>
  <variant> <absl/container/flat_hash_map.h> <absl/status/statusor.h>
  <fmt/core.h>)

# What reads the bodies of requests.
set(readers
  anthropic/history anthropic/requests anthropic/signature anthropic/tools anthropic/values
  dialect/body_fields dialect/client_paths dialect/field_table dialect/reading dialect/settings
  dialect/shape dialect/tool_choice openai/request_fields openai/requests
  responses/input responses/request responses/tools)
list(TRANSFORM readers REPLACE "(.+)" "scheduler/api/\\1.cc")
fuzzed_library(fuzzed_inputs ${readers}
  kernels/dtype.cc kernels/host_backend.cc
  scheduler/api/generation.cc scheduler/api/prompt_encoder.cc scheduler/api/sampling_options.cc
  scheduler/core/prompt_length.cc scheduler/core/request.cc
  scheduler/text/*.cc scheduler/text/*/*.cc
  worker/model/model_config.cc worker/model/families/*.cc
  worker/model/checkpoint/safetensors_header.cc
  worker/model/shard_plan.cc worker/model/checkpoint/*_table.cc
  worker/runtime/slot_*.cc worker/runtime/step_batch.cc
  tests/fuzz/request_checks.cc)
fuzzed_library(fuzzed_grammars common/grammar/*.cc common/grammar/checker/checker.cc)
target_link_libraries(fuzzed_grammars PUBLIC fuzzed_inputs llguidance)
add_dependencies(fuzzed_grammars quire-grammar)
fuzzed_library(fuzzed_core scheduler/core/*.cc)
fuzzed_library(fuzzed_http
  scheduler/api/exchange.cc scheduler/api/http/connection.cc scheduler/api/http/output_queue.cc
  scheduler/api/http/wire_format.cc
  scheduler/api/openai/errors.cc)
set(grpc
  grpc_call grpc_connection grpc_dispatcher grpc_headers grpc_replies grpc_requests grpc_stream
  health_service http2_session message_reader parsed_size reflection_service)
list(TRANSFORM grpc REPLACE "(.+)" "scheduler/api/grpc/\\1.cc")
fuzzed_library(fuzzed_grpc ${grpc}
  common/listening_socket.cc common/process/thread_watch.cc common/task_queue.cc
  scheduler/api/api_keys.cc scheduler/api/listen_address.cc
  scheduler/api/origin_policy.cc tests/fuzz/grpc_stand_ins.cc)
target_link_libraries(fuzzed_grpc PUBLIC fuzzed_inputs)

# What a target links, if not just fuzzed_inputs.
set(grammars_libraries fuzzed_grammars)
set(grpc_framing_libraries fuzzed_grpc)
set(grpc_messages_libraries fuzzed_grpc)
set(http_framing_libraries fuzzed_http)
set(step_results_libraries fuzzed_core)

foreach(name fake_client frame_mutator json_mutator plan_mutator)
  add_library(${name} OBJECT ${name}.cc)
  target_link_libraries(${name} PRIVATE fuzzed)
  target_precompile_headers(${name} REUSE_FROM fuzzed)
endforeach()

foreach(harness IN LISTS harnesses)
  cmake_path(GET harness STEM name)
  add_library(${name}_harness OBJECT ${harness})
  target_link_libraries(${name}_harness PUBLIC fuzzed)
  target_precompile_headers(${name}_harness REUSE_FROM fuzzed)
  if(NOT DEFINED ${name}_libraries)
    set(${name}_libraries fuzzed_inputs)
  endif()
  add_executable(${name})
  target_link_libraries(${name} PRIVATE ${name}_harness ${${name}_libraries})
endforeach()

foreach(name grammars model_config request_json safetensors tokenizer_file)
  target_link_libraries(${name} PRIVATE json_mutator)
endforeach()
target_link_libraries(grpc_framing PRIVATE frame_mutator)
target_link_libraries(step_plans PRIVATE plan_mutator)
foreach(name grpc_framing http_framing)
  target_link_libraries(${name} PRIVATE fake_client)
endforeach()

add_test(NAME quick_fuzzing
         COMMAND ${PROJECT_SOURCE_DIR}/build/venv/bin/python -m tests.fuzz.campaign --quick
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
list(TRANSFORM harnesses REPLACE ".*/(.+)\\.cc" "\\1" OUTPUT_VARIABLE programs)
quire_test_needs(quick_fuzzing ${programs})
file(GLOB scripts CONFIGURE_DEPENDS *.py ../support/*.py)
set_property(TEST quick_fuzzing PROPERTY REQUIRED_FILES ${scripts})
