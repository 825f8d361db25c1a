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

set(protocol quire/worker_protocol/worker)
add_custom_command(
  OUTPUT ${protocol}.pb.cc ${protocol}.pb.h
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/proto --cpp_out=. ${protocol}.proto
  DEPENDS ${PROJECT_SOURCE_DIR}/proto/${protocol}.proto)
add_library(fuzz_protocol STATIC ${protocol}.pb.cc)
target_include_directories(fuzz_protocol SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(fuzz_protocol PRIVATE -w -fno-sanitize=all)
target_link_libraries(fuzz_protocol PUBLIC protobuf::libprotobuf)

set(patterns
  common/escape.cc common/files.cc common/process/host_limits.cc common/json/*.cc
  common/crypto/digest.cc common/step/*.cc
  common/error_details.cc common/status.cc common/text.cc common/utf8.cc
  kernels/dtype.cc kernels/host_backend.cc
  proto/step_codec.cc
  scheduler/api/openai/body_fields.cc scheduler/api/openai/requests.cc
  scheduler/api/openai/request_fields.cc
  scheduler/api/prompt_encoder.cc scheduler/api/sampling_options.cc
  scheduler/api/caller.cc scheduler/api/memory_budget.cc
  scheduler/core/*.cc
  scheduler/text/*.cc scheduler/text/*/*.cc
  worker/model/model_config.cc worker/model/families/*.cc
  worker/model/checkpoint/safetensors_header.cc
  worker/model/shard_plan.cc worker/model/checkpoint/*_table.cc
  worker/runtime/slot_*.cc worker/runtime/step_batch.cc
  tests/fuzz/driver.cc tests/fuzz/stand_ins.cc)
list(TRANSFORM patterns PREPEND ${PROJECT_SOURCE_DIR}/)
file(GLOB sources CONFIGURE_DEPENDS ${patterns})

add_library(fuzzed STATIC ${sources})
target_include_directories(fuzzed PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_definitions(fuzzed PUBLIC QUIRE_FUZZ_BUILD="${PROJECT_BINARY_DIR}")
target_link_libraries(fuzzed PUBLIC
  absl::cord absl::flat_hash_map absl::inlined_vector absl::status absl::statusor
  fmt::fmt fuzz_protocol nlohmann_json::nlohmann_json OpenSSL::Crypto
  PkgConfig::pcre2 PkgConfig::utf8proc)
target_precompile_headers(fuzzed PRIVATE
  <algorithm> <cmath> <filesystem> <functional> <map> <memory> <set> <span>
  <variant> <absl/container/flat_hash_map.h> <absl/status/statusor.h>
  <fmt/core.h>)

foreach(name json_mutator plan_mutator)
  add_library(${name} OBJECT ${name}.cc)
  target_link_libraries(${name} PRIVATE fuzzed)
  target_precompile_headers(${name} REUSE_FROM fuzzed)
endforeach()

foreach(harness IN LISTS harnesses)
  cmake_path(GET harness STEM name)
  add_library(${name}_harness OBJECT ${harness})
  target_link_libraries(${name}_harness PUBLIC fuzzed)
  target_precompile_headers(${name}_harness REUSE_FROM fuzzed)
  add_executable(${name})
  target_link_libraries(${name} PRIVATE ${name}_harness)
endforeach()

foreach(name model_config request_json safetensors tokenizer_file)
  target_link_libraries(${name} PRIVATE json_mutator)
endforeach()
target_link_libraries(step_plans PRIVATE plan_mutator)

add_test(NAME quick_fuzzing
         COMMAND ${PROJECT_SOURCE_DIR}/build/venv/bin/python -m tests.fuzz.campaign --quick
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
list(TRANSFORM harnesses REPLACE ".*/(.+)\\.cc" "\\1" OUTPUT_VARIABLE programs)
quire_test_needs(quick_fuzzing ${programs})
file(GLOB scripts CONFIGURE_DEPENDS *.py ../support/*.py)
set_property(TEST quick_fuzzing PROPERTY REQUIRED_FILES ${scripts})
