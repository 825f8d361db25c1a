# llguidance, which enforces grammars, as the target `llguidance`.
#
# No distribution packages its C library. The wheel that its makers publish
# exports the same C API, so that is fetched, through pip and with the user's
# settings for it. Only the hashes below are trusted.

set(QUIRE_LLGUIDANCE_LIBRARY "" CACHE FILEPATH
    "A libllguidance that Cargo built, to use in place of the wheel")

# common/grammar/llguidance.h declares this version's structures.
set(llguidance_version 1.9.1)
set(llguidance_sha256_x86_64
    dfac6021d9c4c5ef16b3a1d336c05ca5e8208ff30dec29d1c63ebcafbee3a346)
set(llguidance_sha256_aarch64
    31b75c9f6e09d000d062ef7e4eb3bcb3759fc1eda5619be50fdd8a830b0e8bdf)

# Puts the wheel for `platform` in `folder`, from the user's cache if possible.
function(quire_fetch_llguidance platform sha256 folder)
  set(name llguidance-${llguidance_version}-cp39-abi3-${platform}.whl)
  set(wheel ${folder}/llguidance.whl)
  set(cache "$ENV{XDG_CACHE_HOME}")
  if(NOT cache)
    set(cache "$ENV{HOME}/.cache")
  endif()
  set(cached ${cache}/quire/wheels/${name})
  if(EXISTS ${cached})
    file(COPY_FILE ${cached} ${wheel})
    file(SHA256 ${wheel} found)
    if(found STREQUAL sha256)
      return()
    endif()
  endif()

  message(STATUS "Fetching ${name}")
  file(WRITE ${folder}/requirements.txt
       "llguidance==${llguidance_version} --hash=sha256:${sha256}\n")
  find_program(QUIRE_PIP NAMES pip3 pip)
  set(failed ON)
  set(log "There is no pip.")
  if(QUIRE_PIP)
    execute_process(
      COMMAND ${QUIRE_PIP} download --quiet --disable-pip-version-check
              --no-input --no-deps --only-binary :all: --platform ${platform}
              --python-version 3.11 --require-hashes
              --requirement requirements.txt --dest .
      WORKING_DIRECTORY ${folder}
      RESULT_VARIABLE failed OUTPUT_VARIABLE log ERROR_VARIABLE log)
  endif()
  if(failed)
    message(FATAL_ERROR "Could not fetch llguidance. Put its wheel at "
            "${cached}, or set QUIRE_LLGUIDANCE_LIBRARY.\n${log}")
  endif()
  file(RENAME ${folder}/${name} ${wheel})
  # A cache that cannot be written only costs the next build a download.
  execute_process(COMMAND install -D -m 644 ${wheel} ${cached} ERROR_QUIET)
endfunction()

# The wheel's library is also a Python module, so the loader wants Python's
# symbols. The C API calls none of them, and these definitions trap.
function(quire_write_python_stand_ins library source)
  execute_process(COMMAND ${CMAKE_NM} --dynamic --undefined-only ${library}
                  OUTPUT_VARIABLE table COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " _?Py[A-Za-z0-9_]+" symbols "${table}")
  set(text "")
  foreach(symbol IN LISTS symbols)
    string(APPEND text "void${symbol}(void) { __builtin_trap(); }\n")
  endforeach()
  file(WRITE ${source} "${text}")
endfunction()

function(quire_import_llguidance_wheel)
  set(processor ${CMAKE_SYSTEM_PROCESSOR})
  set(sha256 ${llguidance_sha256_${processor}})
  if(NOT sha256)
    message(FATAL_ERROR "No wheel of llguidance is pinned for ${processor}. "
            "Set QUIRE_LLGUIDANCE_LIBRARY.")
  endif()
  set(folder ${PROJECT_BINARY_DIR}/llguidance/${llguidance_version})
  set(library ${folder}/libllguidance.so)
  set(stand_ins ${folder}/python_stand_ins.c)
  if(NOT EXISTS ${stand_ins})  # It is written last.
    file(MAKE_DIRECTORY ${folder})
    quire_fetch_llguidance(manylinux_2_31_${processor} ${sha256} ${folder})
    file(ARCHIVE_EXTRACT INPUT ${folder}/llguidance.whl
         DESTINATION ${folder}/wheel TOUCH)
    file(RENAME ${folder}/wheel/llguidance/_lib.abi3.so ${library})
    file(GLOB licence ${folder}/wheel/*.dist-info/licenses/LICENSE)
    file(RENAME ${licence} ${folder}/LICENSE)
    file(REMOVE_RECURSE ${folder}/wheel ${folder}/llguidance.whl)
    quire_write_python_stand_ins(${library} ${stand_ins})
  endif()

  add_library(llguidance_stand_ins STATIC ${stand_ins})
  # A program without a sanitizer's runtime links them too.
  target_compile_options(llguidance_stand_ins PRIVATE -fno-sanitize=all)
  # Nothing of ours names them, so the linker must be told to take them.
  target_link_options(llguidance_stand_ins INTERFACE
                      LINKER:--undefined=Py_IsInitialized)
  # Not in lib itself, where once installed it could pass for the ordinary one.
  set(place lib/quire)
  set(linked ${PROJECT_BINARY_DIR}/${place}/libllguidance.so)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/${place})
  file(CREATE_LINK ${library} ${linked} COPY_ON_ERROR)
  add_library(llguidance SHARED IMPORTED GLOBAL)
  set_target_properties(llguidance PROPERTIES
    IMPORTED_LOCATION ${linked} IMPORTED_NO_SONAME ON
    INTERFACE_LINK_LIBRARIES llguidance_stand_ins)
  install(FILES ${library} DESTINATION ${place} COMPONENT programs)
  install(FILES ${folder}/LICENSE DESTINATION share/doc/quire/notices
          RENAME llguidance COMPONENT programs)
endfunction()

if(QUIRE_LLGUIDANCE_LIBRARY)
  # A static library needs the other three.
  add_library(llguidance INTERFACE)
  target_link_libraries(llguidance INTERFACE ${QUIRE_LLGUIDANCE_LIBRARY}
                        Threads::Threads ${CMAKE_DL_LIBS} m)
else()
  quire_import_llguidance_wheel()
endif()
set_property(TARGET llguidance PROPERTY INTERFACE_COMPILE_DEFINITIONS
             QUIRE_LLGUIDANCE_VERSION="${llguidance_version}")
