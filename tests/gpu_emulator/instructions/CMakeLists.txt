quire_library(quire_emulator_instructions PUBLIC quire_emulator_machine)
get_target_property(fast quire_emulator_machine COMPILE_OPTIONS)
target_compile_options(quire_emulator_instructions PRIVATE ${fast})
quire_skip_precompiled(quire_emulator_instructions)
# Fusing changes no sum of products of 16-bit floats within float's range, since
# the products are exact.
set_source_files_properties(warpgroup_product.cc PROPERTIES
                            COMPILE_OPTIONS -ffp-contract=fast)
