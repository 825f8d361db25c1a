# With libquire_attention installed under PREFIX (docs/use/attention-library.md):
#
#   cmake -S examples/attention -B build/decode -DCMAKE_PREFIX_PATH=PREFIX
#   cmake --build build/decode && build/decode/decode

cmake_minimum_required(VERSION 3.16)
project(quire_attention_example LANGUAGES C)

find_package(QuireAttention 1 CONFIG REQUIRED)

add_executable(decode decode.c)
target_link_libraries(decode PRIVATE Quire::attention)
