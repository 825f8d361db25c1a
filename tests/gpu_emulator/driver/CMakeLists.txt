# Shared, so that the three stand-ins see the same devices.
quire_emulator_shared_library(quire_emulator quire_emulator_instructions)

# A program may look for a driver before it loads the runtime. The file has none
# of the driver's own API.
add_custom_command(TARGET quire_emulator POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE_NAME:quire_emulator>
          ${QUIRE_EMULATOR_FOLDER}/libcuda.so.1)
